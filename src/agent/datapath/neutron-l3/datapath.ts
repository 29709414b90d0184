/**
 * The `l3` provider beside neutron-l3-agent, which builds the routers and holds their elections. This host only
 * observes: tunnels run in whichever of a router's namespaces holds its external address now.
 */
import { existsSync, mkdirSync, watch } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { GatewaySpec } from '../../../contract/gateway-spec.js';
import { type Link, listLinks } from '../../../linux/ip.js';
import { type IpMonitor, monitorLinks } from '../../../linux/ip-monitor.js';
import { namespaceExists, namespaceInode } from '../../../linux/namespaces.js';
import { applyTable, deleteTable, type Table } from '../../../linux/nftables.js';
import { namespacePath } from '../../../linux/run.js';
import { canonicalCidr } from '../../../model/addresses.js';
import { messageOf } from '../../../runtime/failure.js';
import { Loop } from '../../../runtime/loop.js';
import { FIREWALL_TABLE } from '../../firewall/rules.js';
import type { EspBackend } from '../../ike/engine.js';
import type { Built, Datapath, GatewayContext, GatewayDatapath, NamespaceLayout } from '../datapath.js';
import { bareAddress } from '../links.js';

/** A namespace's name is there a moment before it can be entered. */
const SETTLE_MS = 1000;

const SCOPE_TABLE = 'culvert_scope';
/**
 * Neutron marks packets by the link that they come in on, and lets only those of a subnet's address scope reach it.
 * What user-space ESP has decrypted comes in on a link that Neutron does not know, so it gets the mark of "no scope".
 */
const SCOPE_MARK: Table = {
  prerouting: {
    hook: 'type filter hook prerouting priority -160',
    rules: ['iifname "ipsec0" meta mark set meta mark | 0x4000000'],
  },
};

/** A distributed router has both, and its gateway in the first. */
const namespacesOf = (routerId: string): string[] => [`snat-${routerId}`, `qrouter-${routerId}`];

export function neutronRouterHost(esp: EspBackend): Datapath {
  const watchers = new Map<string, () => void>();
  return {
    provider: 'l3',
    fenced: false,
    // The L3 agent's heartbeat stands for the host. No hint comes when a router is placed here, but its namespace does.
    announce({ log, onRegistered, onArrival }) {
      const arrivals = new Loop({ task: 'ask about new routers', log, run: async () => onArrival() });
      mkdirSync(namespacePath(''), { recursive: true });
      const watcher = watch(namespacePath(''), (_, name) => {
        const routerId = /^(?:qrouter|snat)-(.+)/.exec(name ?? '')?.[1];
        const onChange = watchers.get(routerId ?? '');
        if (onChange) onChange();
        else if (routerId) arrivals.wakeWithin(SETTLE_MS);
      }).on('error', (error) => log.warn(`Could not watch the namespaces: ${messageOf(error)}`));
      onRegistered();
      return () => {
        watcher.close();
        return arrivals.stop();
      };
    },
    home: (plot) => new NeutronRouter(plot, watchers, esp),
    outerEnds: async () => [],
  };
}

interface NamespaceLinks {
  readonly namespace: string;
  /** Tells a namespace from an earlier one of the same name. */
  readonly inode: number;
  readonly links: readonly Link[];
}

class NeutronRouter implements GatewayDatapath {
  readonly #plot: GatewayContext;
  readonly #watchers: Map<string, () => void>;
  readonly #esp: EspBackend;
  readonly #monitors = new Map<number, IpMonitor>();
  #namespace: string;
  #settling: NodeJS.Timeout | undefined;
  /** Undefined once something may have changed. */
  #sightings: Promise<NamespaceLinks[]> | undefined;
  #addresses: readonly string[] = [];
  /** Set if the external address has been away since the last build, however briefly. */
  #interrupted = false;
  #last: { readonly inode: number; readonly site: NamespaceLayout } | undefined;

  constructor(plot: GatewayContext, watchers: Map<string, () => void>, esp: EspBackend) {
    this.#plot = plot;
    this.#watchers = watchers;
    this.#esp = esp;
    this.#namespace =
      namespacesOf(plot.routerId).find((name) => existsSync(namespacePath(name))) ?? `qrouter-${plot.routerId}`;
    watchers.set(plot.routerId, this.#onNamespace);
  }

  get namespace(): string {
    return this.#namespace;
  }

  async locate(router: GatewaySpec): Promise<NamespaceLayout | undefined> {
    const seen = await this.#find(router);
    return seen && siteOf(seen);
  }

  async build(router: GatewaySpec, verify: boolean): Promise<Built | undefined> {
    if (verify) this.#sightings = undefined;
    const seen = await this.#find(router);
    if (this.#last && this.#last.inode !== seen?.inode) {
      // The daemon must leave the old namespace before one starts in the new.
      await this.#clear([SCOPE_TABLE]);
      this.#plot.onEvent();
      return undefined;
    }
    if (!seen) return undefined;

    this.#namespace = seen.namespace;
    const found = siteOf(seen);
    const site = this.#last && isDeepStrictEqual(this.#last.site, found) ? this.#last.site : found;
    if (this.#esp === 'userspace' && (verify || !this.#last)) await applyTable(seen.namespace, SCOPE_TABLE, SCOPE_MARK);
    this.#last = { inode: seen.inode, site };

    const uplink = this.#uplinkOf(seen);
    const elected = seen.links.some(({ name }) => name.startsWith('ha-'));
    // Another host may have had the address meanwhile, so a turn as backup ends the SAs that its peers have dropped.
    const state = uplink && !this.#interrupted ? 'primary' : 'backup';
    if (this.#interrupted) this.#plot.onEvent();
    this.#interrupted = false;
    return { site, connected: uplink?.up ?? false, election: elected ? { state, term: '' } : undefined, problems: [] };
  }

  async remove(): Promise<void> {
    this.#watch([]);
    await this.#clear([FIREWALL_TABLE, SCOPE_TABLE]);
  }

  detach(): void {
    const { routerId } = this.#plot;
    if (this.#watchers.get(routerId) === this.#onNamespace) this.#watchers.delete(routerId);
    clearTimeout(this.#settling);
    this.#watch([]);
  }

  /** The namespace that has the router's external address, or else its external link. */
  async #find({ tunnels }: GatewaySpec): Promise<NamespaceLinks | undefined> {
    this.#addresses = tunnels.flatMap(({ local }) => [local.external_v4_ip ?? [], local.external_v6_ip ?? []].flat());
    this.#sightings ??= this.#look();
    const sightings = await this.#sightings.catch((error) => {
      this.#sightings = undefined;
      throw error;
    });
    return sightings.find((each) => this.#uplinkOf(each)) ?? sightings.find(({ links }) => links.some(isOutside));
  }

  #uplinkOf({ links }: NamespaceLinks): Link | undefined {
    return links.find((link) => isOutside(link) && link.addresses.some((each) => this.#isExternal(bareAddress(each))));
  }

  #isExternal(address: string): boolean {
    return this.#addresses.includes(address);
  }

  readonly #onChange = (lostAddresses: readonly string[] = []): void => {
    if (lostAddresses.some((each) => this.#isExternal(each))) this.#interrupted = true;
    this.#sightings = undefined;
    this.#plot.onEvent();
  };

  /** Also for a monitor that has just started, as nothing says from when on it listens. */
  readonly #onNamespace = (): void => {
    clearTimeout(this.#settling);
    this.#settling = setTimeout(this.#onChange, SETTLE_MS);
    this.#onChange();
  };

  async #look(): Promise<NamespaceLinks[]> {
    const sightings: NamespaceLinks[] = [];
    for (const namespace of namespacesOf(this.#plot.routerId)) {
      const inode = namespaceInode(namespace);
      if (inode) sightings.push({ namespace, inode, links: await listLinks(namespace) });
    }
    this.#watch(sightings);
    return sightings;
  }

  /** Leaves a monitor in each of these, and in no other: one would keep a deleted namespace alive. */
  #watch(sightings: readonly NamespaceLinks[]): void {
    for (const [inode, monitor] of this.#monitors) {
      if (monitor.running && sightings.some((each) => each.inode === inode)) continue;
      monitor.stop();
      this.#monitors.delete(inode);
    }
    for (const { namespace, inode } of sightings.filter((each) => !this.#monitors.has(each.inode))) {
      this.#monitors.set(inode, monitorLinks(namespace, this.#onChange));
      this.#onNamespace();
    }
  }

  /** Two nftables tables are all that is made here. */
  async #clear(tables: readonly string[]): Promise<void> {
    this.#sightings = undefined;
    for (const namespace of namespacesOf(this.#plot.routerId)) {
      if (!(await namespaceExists(namespace))) continue;
      for (const table of tables) await deleteTable(namespace, table);
    }
    this.#last = undefined;
  }
}

const isOutside = ({ name }: Link): boolean => name.startsWith('qg-');

function siteOf({ namespace, links }: NamespaceLinks): NamespaceLayout {
  const inside = links.filter(({ name }) => /^(qr|sg)-/.test(name));
  return {
    namespace,
    inside: inside.map(({ name }) => name),
    attached: inside.flatMap(({ addresses }) => addresses.map(canonicalCidr)),
    outside: links.filter(isOutside).flatMap(({ addresses }) => addresses.map(bareAddress)),
    tunnelsOnly: false,
    borrowed: true,
  };
}
