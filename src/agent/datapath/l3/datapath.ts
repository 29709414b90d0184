/** The `l3` provider: a router's tunnels run in the router's own namespace. */
import { call } from '../../../bus/bus.js';
import type { GatewaySpec } from '../../../contract/gateway-spec.js';
import { ANSWER_TIMEOUT_MS, heartbeat, SERVER_TOPIC } from '../../../contract/methods.js';
import type { RoutingSpec } from '../../../contract/routing-spec.js';
import { type Link, listLinks } from '../../../linux/ip.js';
import { canonicalCidr } from '../../../model/addresses.js';
import { Loop } from '../../../runtime/loop.js';
import type { Announcement, Built, Datapath, GatewayContext, GatewayDatapath, NamespaceLayout } from '../datapath.js';
import { bareAddress } from '../links.js';
import { AddressClaim, Claims, removeProbe } from './address-claim.js';
import type { Bridges } from './bridges.js';
import { Keepalived } from './keepalived.js';
import { buildRouter, interfaceOf, removeRouter } from './namespace.js';
import { priorityOf, Uplinks } from './uplinks.js';

export interface L3Timers {
  readonly heartbeatMs: number;
  readonly advertMs: number;
}

export function l3Host(bridges: Bridges, timers: L3Timers): Datapath {
  const network = { bridges, uplinks: new Uplinks(), claims: new Claims() };
  return {
    provider: 'l3',
    fenced: false,
    announce: (announcement) => beat(announcement, bridges, timers.heartbeatMs),
    home: (plot) => new L3Home(plot, network, timers.advertMs),
    outerEnds: () => bridges.namespaces(),
  };
}

function beat(
  { hostName, engine, bus, log, onRegistered }: Announcement,
  bridges: Bridges,
  everyMs: number,
): () => Promise<void> {
  const configurations = { provider: 'l3', ...engine, bridge_mappings: Object.fromEntries(bridges.mappings) } as const;
  let heard = false;
  const loop = new Loop({
    task: 'send a heartbeat',
    log,
    everyMs,
    async run() {
      const known = heard;
      heard = false;
      // One that is lost must not use up the time of the next.
      await call(
        bus,
        SERVER_TOPIC,
        heartbeat,
        { host: hostName, configurations },
        Math.min(everyMs, ANSWER_TIMEOUT_MS),
      );
      heard = true;
      if (!known) onRegistered();
    },
  });
  bus.onConnect(() => loop.wake());
  loop.wake();
  return () => loop.stop();
}

/** What the routers of a host share. */
interface HostNetwork {
  readonly bridges: Bridges;
  readonly uplinks: Uplinks;
  readonly claims: Claims;
}

class L3Home implements GatewayDatapath {
  readonly namespace: string;
  readonly #plot: GatewayContext;
  readonly #network: HostNetwork;
  readonly #keepalived: Keepalived;
  readonly #claim: AddressClaim;
  /** The site of a router that waits for its addresses. */
  readonly #bare: NamespaceLayout;
  #routing: string | undefined;
  #last: { readonly routing: string; readonly site: NamespaceLayout } | undefined;
  #cutOff = '';

  constructor(plot: GatewayContext, network: HostNetwork, advertMs: number) {
    const namespace = `qrouter-${plot.routerId}`;
    this.namespace = namespace;
    this.#plot = plot;
    this.#network = network;
    this.#keepalived = new Keepalived({ ...plot, namespace, advertMs });
    this.#claim = new AddressClaim({ ...plot, ...network, namespace });
    this.#bare = siteOf(namespace, []);
  }

  async locate({ routing }: GatewaySpec): Promise<NamespaceLayout> {
    return siteOf(this.namespace, plannedLinks(routing));
  }

  async build(router: GatewaySpec, verify: boolean): Promise<Built> {
    const { routing } = router;
    const text = JSON.stringify(routing);
    const obstacle = await this.#claim.obstacle(router, verify || text !== this.#routing);
    this.#routing = text;
    if (obstacle) {
      this.#last = undefined;
      return { site: this.#bare, connected: false, obstacle, problems: [] };
    }
    let site = !verify && this.#last?.routing === text ? this.#last.site : undefined;
    let problems: string[] = [];
    let links: Link[] | undefined;
    if (!site) {
      this.#last = undefined;
      problems = await buildRouter(this.namespace, this.#plot.routerId, routing, this.#network.bridges);
      links = await listLinks(this.namespace);
      // A backup holds no address, yet its guard must be ready for the moment that it does.
      site = siteOf(this.namespace, routing.ha ? plannedLinks(routing) : links);
      if (problems.length === 0) this.#last = { routing: text, site };
    }
    const connected = !problems.some((problem) => problem.startsWith('qg-'));
    if (!routing.ha) return { site, connected, problems };
    const candidacy = { fit: connected, priority: await this.#priority(routing) };
    const election = await this.#keepalived.converge(routing, routing.ha, links, candidacy);
    return { site, connected, election, problems };
  }

  async presume(routing: RoutingSpec): Promise<NamespaceLayout | undefined> {
    if (routing.ha) return undefined;
    this.#last = { routing: JSON.stringify(routing), site: siteOf(this.namespace, plannedLinks(routing)) };
    return this.#last.site;
  }

  async remove(): Promise<void> {
    this.#last = undefined;
    this.detach();
    await this.#keepalived.remove();
    await removeProbe(this.namespace);
    await removeRouter(this.namespace, this.#network.bridges);
  }

  detach(): void {
    this.#keepalived.detach();
    this.#claim.stop();
    this.#network.uplinks.forget(this.#plot.routerId);
  }

  async #priority({ ports }: RoutingSpec): Promise<number> {
    const { routerId, log, onEvent } = this.#plot;
    const { bridges, uplinks } = this.#network;
    const connected = await uplinks.connected(routerId, onEvent);
    const cutOff = ports.filter(
      ({ physical_network: name }) => name !== null && !connected.has(bridges.mappings.get(name) ?? ''),
    );
    const names = cutOff.map((port) => port.physical_network).join(', ');
    if (names !== this.#cutOff) {
      if (names) log.warn(`This host has no uplink to ${names}, so it gives way to one that is better connected`);
      else log.info("This host has an uplink to each of the router's networks again");
    }
    this.#cutOff = names;
    return priorityOf(ports, cutOff);
  }
}

type Seen = Pick<Link, 'name' | 'up' | 'addresses'>;

function plannedLinks({ ports }: RoutingSpec): Seen[] {
  return ports.map((port) => ({ name: interfaceOf(port), up: true, addresses: port.addresses }));
}

/** Goes by the interface names that Neutron's routers have too. */
function siteOf(namespace: string, links: readonly Seen[]): NamespaceLayout {
  const inside = links.filter((link) => link.name.startsWith('qr-'));
  const outside = links.filter((link) => link.name.startsWith('qg-') && link.up);
  return {
    namespace,
    inside: inside.map((link) => link.name),
    attached: inside.flatMap((link) => link.addresses.map(canonicalCidr)),
    outside: outside.flatMap((link) => link.addresses.map(bareAddress)),
    tunnelsOnly: false,
  };
}
