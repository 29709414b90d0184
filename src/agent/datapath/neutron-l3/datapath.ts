/**
 * The `l3` datapath beside neutron-l3-agent, which builds the routers and runs their VRRP elections. This stage only
 * observes them. Tunnels run in whichever of a router's namespaces holds its external address now.
 */
import { existsSync, mkdirSync, watch } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { GatewaySpec } from '../../../contract/gateway-spec.js';
import { type Link, listLinks } from '../../../linux/ip.js';
import { type IpMonitor, monitorLinks } from '../../../linux/ip-monitor.js';
import type { EspBackend } from '../../../linux/kernel.js';
import { namespacePath } from '../../../linux/namespace-path.js';
import { namespaceExists, namespaceInode } from '../../../linux/namespaces.js';
import { applyTable, deleteTable, type Table } from '../../../linux/nftables.js';
import { canonicalCidr } from '../../../model/addresses.js';
import { messageOf } from '../../../runtime/failure.js';
import { Loop } from '../../../runtime/loop.js';
import type { StageContext, StageInput } from '../../stage/stage.js';
import type { Datapath, Links, LinksStage, NamespaceLayout } from '../datapath.js';
import { bareAddress } from '../links.js';

/** A namespace's name appears a moment before the namespace can be entered. */
const NAMESPACE_READY_MS = 1000;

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

/** A distributed router has both namespaces, and its gateway is in the first. */
const namespacesOf = (routerId: string): string[] => [`snat-${routerId}`, `qrouter-${routerId}`];

export function neutronL3Datapath(esp: EspBackend): Datapath {
  const watchers = new Map<string, () => void>();
  return {
    fenced: false,
    // The L3 agent's heartbeat stands for the host. No hint is sent when a router is placed here, so namespaces are
    // watched.
    announce({ log, onRegistered, onArrival }) {
      const arrivals = new Loop({ task: 'ask about new routers', log, run: async () => onArrival() });
      mkdirSync(namespacePath(''), { recursive: true });
      const watcher = watch(namespacePath(''), (_, name) => {
        const routerId = /^(?:qrouter|snat)-(.+)/.exec(name ?? '')?.[1];
        const onChange = watchers.get(routerId ?? '');
        if (onChange) onChange();
        else if (routerId) arrivals.wakeWithin(NAMESPACE_READY_MS);
      }).on('error', (error) => log.warn(`Could not watch the namespaces: ${messageOf(error)}`));
      onRegistered();
      return () => {
        watcher.close();
        return arrivals.stop();
      };
    },
    linksStage: (context) => new NeutronL3Links(context, watchers, esp),
    outerNamespaces: async () => [],
  };
}

interface NamespaceLinks {
  readonly namespace: string;
  /** Tells a namespace from an earlier one of the same name. */
  readonly inode: number;
  readonly links: readonly Link[];
}

class NeutronL3Links implements LinksStage {
  readonly possibleNamespaces: readonly string[];
  readonly #context: StageContext;
  readonly #watchers: Map<string, () => void>;
  readonly #esp: EspBackend;
  readonly #monitors = new Map<number, IpMonitor>();
  #namespace: string;
  #recheck: NodeJS.Timeout | undefined;
  /** A cache of the namespaces' links. It is dropped whenever they may have changed. */
  #observed: Promise<NamespaceLinks[]> | undefined;
  /** The gateway's external addresses. They are unknown if no tunnel is understood, and any address then counts. */
  #addresses: readonly string[] | undefined = [];
  /** Set if the external address has been missing since the last `set`, however briefly. */
  #interrupted = false;
  #last: { readonly inode: number; readonly layout: NamespaceLayout } | undefined;

  constructor(context: StageContext, watchers: Map<string, () => void>, esp: EspBackend) {
    this.#context = context;
    this.#watchers = watchers;
    this.#esp = esp;
    this.possibleNamespaces = namespacesOf(context.routerId);
    this.#namespace =
      this.possibleNamespaces.find((name) => existsSync(namespacePath(name))) ?? `qrouter-${context.routerId}`;
    watchers.set(context.routerId, this.#onNamespace);
  }

  get namespace(): string {
    return this.#namespace;
  }

  async layoutOf(spec: GatewaySpec): Promise<NamespaceLayout | undefined> {
    const found = await this.#find(spec);
    return found && layoutFrom(found);
  }

  async set(spec: GatewaySpec, { verify }: StageInput): Promise<Links | undefined> {
    if (verify) this.#observed = undefined;
    const found = await this.#find(spec);
    if (this.#last && this.#last.inode !== found?.inode) {
      // The daemon must leave the old namespace before one starts in the new.
      await this.#removeScopeTable();
      this.#context.onEvent();
      return undefined;
    }
    if (!found) return undefined;

    this.#namespace = found.namespace;
    const [before, now] = [this.#last?.layout, layoutFrom(found)];
    const layout = before && isDeepStrictEqual(before, now) ? before : now;
    const rebuilt = verify || layout !== before;
    if (this.#esp === 'userspace' && (verify || !this.#last))
      await applyTable(found.namespace, SCOPE_TABLE, SCOPE_MARK);
    this.#last = { inode: found.inode, layout };

    const uplink = this.#uplinkOf(found);
    const isHa = found.links.some(({ name }) => name.startsWith('ha-'));
    // If another host had the address meanwhile, the peers have dropped our SAs. One pass as backup closes them here
    // too.
    const state = uplink && !this.#interrupted ? 'primary' : 'backup';
    if (this.#interrupted) this.#context.onEvent();
    this.#interrupted = false;
    const election = isHa ? ({ state, term: '' } as const) : undefined;
    return { layout, rebuilt, connected: uplink?.up ?? false, election, problems: [] };
  }

  /** neutron-l3-agent may have changed anything while no agent of ours ran. */
  async adopt(): Promise<boolean> {
    return false;
  }

  async remove(): Promise<void> {
    this.#watch([]);
    await this.#removeScopeTable();
  }

  detach(): void {
    const { routerId } = this.#context;
    if (this.#watchers.get(routerId) === this.#onNamespace) this.#watchers.delete(routerId);
    clearTimeout(this.#recheck);
    this.#watch([]);
  }

  /** The namespace that has the router's external address, or else its external link. */
  async #find({ tunnels, unsupported }: GatewaySpec): Promise<NamespaceLinks | undefined> {
    const addresses = tunnels.flatMap(({ local }) => [local.external_v4_ip ?? [], local.external_v6_ip ?? []].flat());
    this.#addresses = tunnels.length === 0 && unsupported.length > 0 ? undefined : addresses;
    this.#observed ??= this.#observe();
    const observed = await this.#observed.catch((error) => {
      this.#observed = undefined;
      throw error;
    });
    return observed.find((each) => this.#uplinkOf(each)) ?? observed.find(({ links }) => links.some(isOutside));
  }

  #uplinkOf({ links }: NamespaceLinks): Link | undefined {
    return links.find((link) => isOutside(link) && link.addresses.some((each) => this.#isExternal(bareAddress(each))));
  }

  #isExternal(address: string): boolean {
    return this.#addresses?.includes(address) ?? true;
  }

  readonly #onChange = (lostAddresses: readonly string[] = []): void => {
    if (lostAddresses.some((each) => this.#isExternal(each))) this.#interrupted = true;
    this.#observed = undefined;
    this.#context.onEvent();
  };

  /** Observes now and again shortly. That also covers a new monitor, which does not say when it starts to listen. */
  readonly #onNamespace = (): void => {
    clearTimeout(this.#recheck);
    this.#recheck = setTimeout(this.#onChange, NAMESPACE_READY_MS);
    this.#onChange();
  };

  async #observe(): Promise<NamespaceLinks[]> {
    const observed: NamespaceLinks[] = [];
    for (const namespace of this.possibleNamespaces) {
      const inode = namespaceInode(namespace);
      if (inode) observed.push({ namespace, inode, links: await listLinks(namespace) });
    }
    this.#watch(observed);
    return observed;
  }

  /** Runs a monitor in exactly these namespaces. A monitor would keep a deleted namespace alive. */
  #watch(observed: readonly NamespaceLinks[]): void {
    for (const [inode, monitor] of this.#monitors) {
      if (monitor.running && observed.some((each) => each.inode === inode)) continue;
      monitor.stop();
      this.#monitors.delete(inode);
    }
    for (const { namespace, inode } of observed.filter((each) => !this.#monitors.has(each.inode))) {
      this.#monitors.set(inode, monitorLinks(namespace, this.#onChange));
      this.#onNamespace();
    }
  }

  /** That table is all that this stage makes. */
  async #removeScopeTable(): Promise<void> {
    this.#observed = undefined;
    for (const namespace of this.possibleNamespaces) {
      if (await namespaceExists(namespace)) await deleteTable(namespace, SCOPE_TABLE);
    }
    this.#last = undefined;
  }
}

const isOutside = ({ name }: Link): boolean => name.startsWith('qg-');

function layoutFrom({ namespace, links }: NamespaceLinks): NamespaceLayout {
  const inside = links.filter(({ name }) => /^(qr|sg)-/.test(name));
  return {
    namespace,
    inside: inside.map(({ name }) => name),
    attached: inside.flatMap(({ addresses }) => addresses.map(canonicalCidr)),
    outside: links.filter(isOutside).flatMap(({ addresses }) => addresses.map(bareAddress)),
    uplinkMtu: links.find(isOutside)?.mtu,
    tunnelsOnly: false,
    foreign: true,
  };
}
