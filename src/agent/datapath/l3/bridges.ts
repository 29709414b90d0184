import pLimit from 'p-limit';
import type { PortSpec } from '../../../contract/routing-spec.js';
import { deleteLinks, ip, listLinks } from '../../../linux/ip.js';
import { deleteNamespace, ensureNamespace, namespaceExists, setSysctls } from '../../../linux/namespaces.js';
import { type Namespace, succeeds } from '../../../linux/run.js';
import { linkName } from '../links.js';

/**
 * Private networks' bridges live here rather than beside the host's own, where the host would answer
 * a tenant's ARP for its addresses, and its firewall would see the tenant's frames.
 */
const PRIVATE = 'culvert-bridges';

export interface Bridge {
  readonly namespace: Namespace;
  readonly name: string;
}

export type Attachment = Pick<PortSpec, 'physical_network' | 'network_id'>;

/** The bridges that routers are attached to: the host's own for flat networks, and ours for private ones. */
export class Bridges {
  readonly mappings: ReadonlyMap<string, string>;
  readonly #changes = pLimit(1);

  constructor(mappings: ReadonlyMap<string, string>) {
    this.mappings = mappings;
  }

  /** Calls `attach` with the bridge of the port's network. A private one is made first, and is not pruned meanwhile. */
  async withBridge(port: Attachment, attach: (bridge: Bridge) => Promise<void>): Promise<void> {
    if (port.physical_network !== null) {
      const name = this.mappings.get(port.physical_network);
      if (!name) throw new Error(`this host has no --bridge-mapping for ${JSON.stringify(port.physical_network)}`);
      return attach({ namespace: undefined, name });
    }
    return this.#changes(async () => {
      const name = linkName('brq', port.network_id);
      await ensureNamespace(PRIVATE);
      if (!(await succeeds('ip', ['-json', 'link', 'show', 'dev', name], { namespace: PRIVATE }))) {
        await setSysctls(PRIVATE, { 'ipv6/conf/default/disable_ipv6': 1 });
        // Without a querier, snooping would lose the multicast that IPv6 finds its neighbours by.
        await ip(PRIVATE, [['link', 'add', name, 'up', 'type', 'bridge', 'mcast_snooping', 0]]);
      }
      await attach({ namespace: PRIVATE, name });
    });
  }

  /** The namespaces that have bridges. */
  async namespaces(): Promise<Namespace[]> {
    return (await namespaceExists(PRIVATE)) ? [undefined, PRIVATE] : [undefined];
  }

  /** Removes the private bridges that have no port, and their namespace with the last. */
  prune(): Promise<void> {
    return this.#changes(async () => {
      if (!(await namespaceExists(PRIVATE))) return;
      const links = await listLinks(PRIVATE);
      const used = new Set(links.flatMap((link) => link.master ?? []));
      if (used.size === 0) return deleteNamespace(PRIVATE);
      const unused = links.filter((link) => link.name.startsWith('brq') && !used.has(link.name));
      return deleteLinks(PRIVATE, unused);
    });
  }
}
