/**
 * Keeps what the tunnels need in the kernel besides their SAs: pass policies, routes, and the rule for the routing
 * table.
 *
 * A daemon lists SAs from its own memory, and does not notice when someone removes its routes, policies or SAs from the
 * kernel. Reading the kernel is slow, so an ordinary step changes only what differs from the step before, and a
 * periodic check reads the kernel and compares. The repair is the smallest that works:
 * - Routes, rules and the TUN device's state are restored, which keeps the SAs.
 * - A connection whose SAs are gone is reset.
 * - The daemon is restarted if its policies or its TUN device are gone, since only a new daemon creates them again.
 */
import { ip, type Link, listLinks } from '../../linux/ip.js';
import type { EspBackend } from '../../linux/kernel.js';
import { readRoutingTables } from '../../linux/policy-routing.js';
import { run, succeeds } from '../../linux/run.js';
import { listKernelPolicies, listKernelSas } from '../../linux/xfrm.js';
import { canonicalCidr } from '../../model/addresses.js';
import type { EngineName } from '../../model/engines.js';
import type { Log } from '../../runtime/log.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import { bareAddress } from '../datapath/links.js';
import { SHARED_TUN } from '../firewall/marks.js';
import { exemptPrefixes } from '../firewall/prefixes.js';
import type { Requests, Tunnel } from './engine.js';
import { type InstalledSa, withoutKernelSas, withoutPolicies } from './kernel-faults.js';
import { overlappingPeers, PASS_PRIORITY, passPolicies, passPoliciesAmong } from './pass-policies.js';
import { destinationsOf, ROUTE_METRIC, ROUTING_TABLE, type Routes, RULES, replacementRoutes } from './routes.js';
import { type Selectors, SharedRoutes } from './shared-routes.js';
import { topologyPolicies, topologyPoliciesAmong } from './topology-policies.js';

/** The daemon must be restarted. */
export class KernelStateLost extends Error {
  override readonly name = 'KernelStateLost';
}

export interface KernelOptions {
  readonly engine: EngineName;
  readonly esp: EspBackend;
  /** False for a daemon that has just been started, for which the kernel's state was flushed. */
  readonly adopted: boolean;
  readonly log: Log;
}

export interface DaemonSas {
  readonly installed: readonly InstalledSa[];
  readonly listAgain: () => Promise<readonly InstalledSa[]>;
  /** Those of earlier settings too. Needed only with ESP in user space. */
  readonly live?: readonly Selectors[];
}

/** One instance lasts as long as one daemon process. */
export class KernelState {
  readonly #options: KernelOptions;
  readonly #shared = new SharedRoutes();
  #layout: NamespaceLayout | undefined;
  #uplink: string | undefined;
  #policies: ReadonlySet<string> = new Set();
  #topology: ReadonlyMap<string, string> = new Map();
  #routes: Routes = new Map();
  #replacements: Routes = new Map();
  /** The SPIs of the daemon's SAs now, and at the last two periodic checks. */
  #spis = '';
  #spisAtChecks: readonly string[] = ['', ''];

  constructor(options: KernelOptions) {
    this.#options = options;
  }

  /** Call it before the daemon is given the tunnels. Returns the ids of the connections that must be reset. */
  async converge(
    layout: NamespaceLayout,
    tunnels: readonly Tunnel[],
    requests: Requests,
    sas: DaemonSas,
  ): Promise<Set<string>> {
    const { engine, esp } = this.#options;
    this.#spis = sas.installed.flatMap(({ spis }) => spis).join();
    const found = this.#mustRead(layout, requests) ? await this.#read(layout, sas) : undefined;

    const policies = new Set(
      esp === 'kernel'
        ? passPolicies(overlappingPeers(exemptPrefixes(layout), tunnels), tunnels, layout.twin !== undefined)
        : [],
    );
    const topology = topologyPolicies(engine, esp === 'kernel' ? tunnels : []);
    if (found) this.#shared.forgetSources();
    const shared = esp === 'userspace' ? await this.#shared.update(layout.namespace, sas.live ?? []) : [];
    const own = engine === 'libreswan' ? this.#uplinkRoutes(tunnels) : this.#strongSwanRoutes(layout, tunnels, sas);
    const routes = new Map([...shared, ...own]);
    await ip(layout.namespace, [
      ...[...policies]
        .filter((policy) => !this.#policies.has(policy))
        .map((policy) => ['xfrm', 'policy', 'update', ...policy.split(' '), 'priority', PASS_PRIORITY]),
      ...[...topology]
        .filter(([policy, rest]) => this.#topology.get(policy) !== rest)
        .map(([policy, rest]) => `xfrm policy update ${policy} ${rest}`.split(' ')),
      ...[...routes]
        .filter(([destination, route]) => found || this.#routes.get(destination) !== route)
        .map(([, route]) => ['route', 'replace', ...route.split(' '), 'table', ROUTING_TABLE, 'metric', ROUTE_METRIC]),
    ]);

    const earlier =
      found?.routes ?? [...this.#routes.keys()].map((destination) => ({ destination, metric: ROUTE_METRIC }));
    const removals = [
      ...[...this.#policies, ...this.#topology.keys()]
        .filter((policy) => !policies.has(policy) && !topology.has(policy))
        .map((policy) => `xfrm policy delete ${policy}\n`),
      ...earlier
        .filter(({ destination, metric }) => metric !== ROUTE_METRIC || !routes.has(destination))
        .map(
          ({ destination, metric }) =>
            `route delete ${destination} table ${ROUTING_TABLE} proto boot metric ${metric}\n`,
        ),
    ];
    // It is no failure if a route or policy is already gone.
    if (removals.length > 0)
      await succeeds('ip', ['-force', '-batch', '-'], { namespace: layout.namespace, input: removals.join('') });
    [this.#layout, this.#policies, this.#topology, this.#routes] = [layout, policies, topology, routes];
    return found?.lost ?? new Set();
  }

  /** Records that a periodic check has ended. */
  noteCheck(): void {
    this.#spisAtChecks = [this.#spis, ...this.#spisAtChecks.slice(0, 1)];
  }

  /**
   * A periodic check sets `verify` only if the namespace's fingerprint has changed. If new SAs are flushed before any
   * check has seen them, the fingerprint stays the same. So the kernel is also read until the same SAs have lasted for
   * a whole round of checks.
   */
  #mustRead(layout: NamespaceLayout, { verify, detailed }: Requests): boolean {
    const { engine, adopted } = this.#options;
    if (!this.#layout) return engine === 'libreswan' || (adopted && (verify || detailed));
    return verify || layout !== this.#layout || (detailed && this.#spisAtChecks.some((spis) => spis !== this.#spis));
  }

  /** Reads the kernel's state in place of what is remembered, and repairs the TUN device and the rules. */
  async #read(
    { namespace, outside }: NamespaceLayout,
    sas: DaemonSas,
  ): Promise<{ routes: { destination: string; metric: number }[]; lost: Set<string> }> {
    const { engine, esp, log } = this.#options;
    const [links, tables] = await Promise.all([listLinks(namespace), readRoutingTables(namespace, ROUTING_TABLE)]);
    if (esp === 'userspace') await this.#repairTun(namespace, links);
    const lost = esp === 'kernel' ? await this.#readXfrm(namespace, sas) : new Set<string>();

    const { priority, match } = RULES[engine];
    for (const { family } of tables.filter(({ rulePriorities }) => !rulePriorities.includes(priority))) {
      const rule = ['rule', 'add', 'priority', `${priority}`, ...match, 'table', `${ROUTING_TABLE}`];
      await run('ip', [`-${family}`, ...rule], { namespace });
      if (this.#layout) log.warn(`Restored the IPv${family} rule for routing table ${ROUTING_TABLE}`);
    }

    const present = tables.flatMap(({ routes }) => routes);
    this.#uplink = links.find(({ addresses }) => addresses.some((each) => outside.includes(bareAddress(each))))?.name;
    if (engine === 'strongswan') {
      const own = new Set(present.filter(({ metric }) => metric === ROUTE_METRIC).map((each) => each.destination));
      const routed = sas.installed.filter(({ tunnel }) => tunnel.connection.device === undefined);
      this.#replacements = await replacementRoutes(namespace, esp, routed, links, present);
      const routes = [...this.#replacements.keys()].filter((destination) => !own.has(destination));
      if (routes.length > 0) log.warn({ routes }, `Restored routes of table ${ROUTING_TABLE}`);
    }
    return { routes: present.filter(({ addedWithIp }) => addedWithIp), lost };
  }

  async #repairTun(namespace: string, links: readonly Link[]): Promise<void> {
    const tun = links.find(({ name }) => name === SHARED_TUN);
    if (!tun) throw new KernelStateLost(`The link ${SHARED_TUN} is gone, so the IKE daemon is restarted.`);
    if (tun.up) return;
    await ip(namespace, [['link', 'set', SHARED_TUN, 'up']]);
    this.#options.log.warn(`Set the link ${SHARED_TUN} up again`);
  }

  /** Returns the ids of the connections whose SAs the kernel has lost. */
  async #readXfrm(namespace: string, { installed, listAgain }: DaemonSas): Promise<Set<string>> {
    const { engine } = this.#options;
    const [policies, kernelSas] = await Promise.all([
      listKernelPolicies(namespace),
      installed.length > 0 ? listKernelSas(namespace) : [],
    ]);
    this.#policies = new Set(passPoliciesAmong(policies));
    this.#topology = new Map(topologyPoliciesAmong(policies).map((policy) => [policy, '']));
    const [unrouted, unkeyed] = [withoutPolicies(engine, installed, policies), withoutKernelSas(installed, kernelSas)];
    if (unrouted.length + unkeyed.length === 0) return new Set();
    // The daemon may have closed an SA since it listed it.
    const current = new Set((await listAgain()).flatMap(({ spis }) => spis));
    const isCurrent = ({ spis }: InstalledSa): boolean => spis.some((spi) => current.has(spi));
    // A listing can also miss a policy that a rekey is just replacing, so the policies are listed again.
    const suspects = unrouted.filter(isCurrent);
    if (suspects.length > 0 && withoutPolicies(engine, suspects, await listKernelPolicies(namespace)).length > 0)
      throw new KernelStateLost("The kernel has lost a tunnel's IPsec policies, so the IKE daemon is restarted.");
    const connections = new Set(unkeyed.filter(isCurrent).map(({ tunnel }) => tunnel.connection.id));
    if (connections.size > 0)
      this.#options.log.warn({ connections: [...connections] }, 'Resetting connections whose SAs the kernel has lost');
    return connections;
  }

  #uplinkRoutes(tunnels: readonly Tunnel[]): Routes {
    const routed = this.#uplink ? tunnels.filter(({ connection }) => connection.device === undefined) : [];
    const cidrs = routed.flatMap(({ connection }) => connection.traffic.peer_cidrs.map(canonicalCidr));
    return new Map(cidrs.map((cidr) => [cidr, `${cidr} dev ${this.#uplink}`]));
  }

  /**
   * Some route look-ups, such as the reverse path filter's, carry no firewall mark. They must still find an attached
   * subnet that a peer CIDR covers, so each such subnet gets a throw route.
   */
  #strongSwanRoutes({ attached }: NamespaceLayout, tunnels: readonly Tunnel[], { installed }: DaemonSas): Routes {
    if (this.#replacements.size > 0) {
      const pairsUp = new Set(installed.flatMap(destinationsOf));
      this.#replacements = new Map([...this.#replacements].filter(([destination]) => pairsUp.has(destination)));
    }
    const throws = overlappingPeers(attached, tunnels).map((cidr) => [cidr, `throw ${cidr}`] as const);
    return new Map([...this.#replacements, ...throws]);
  }
}
