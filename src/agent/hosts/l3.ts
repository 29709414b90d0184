/** The `l3` provider: a router's tunnels run in the router's own namespace. */
import { join } from 'node:path';
import { call } from '../../contract/bus.js';
import type { DesiredRouter, DesiredRouting } from '../../contract/desired.js';
import { ANSWER_TIMEOUT_MS, heartbeat, SERVER_TOPIC } from '../../contract/methods.js';
import { type Link, listLinks } from '../../linux/ip.js';
import { canonicalCidr } from '../../model/addresses.js';
import { Loop } from '../../runtime/loop.js';
import type { Bridges } from '../router/bridges.js';
import { Keepalived } from '../router/keepalived.js';
import { bareAddress } from '../router/links.js';
import { buildRouter, interfaceOf, removeRouter } from '../router/namespace.js';
import type { Announcement, Built, Host, Plot, RouterHome, Site } from './host.js';

export interface L3Timers {
  readonly heartbeatMs: number;
  readonly advertMs: number;
}

export function l3Host(bridges: Bridges, timers: L3Timers): Host {
  return {
    provider: 'l3',
    fenced: false,
    announce: (announcement) => beat(announcement, bridges, timers.heartbeatMs),
    home: (plot) => new L3Home(plot, bridges, timers.advertMs),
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

class L3Home implements RouterHome {
  readonly namespace: string;
  readonly #routerId: string;
  readonly #bridges: Bridges;
  readonly #keepalived: Keepalived;
  #last: { readonly routing: string; readonly site: Site } | undefined;

  constructor({ routerId, folder, log, onEvent }: Plot, bridges: Bridges, advertMs: number) {
    this.namespace = `qrouter-${routerId}`;
    this.#routerId = routerId;
    this.#bridges = bridges;
    this.#keepalived = new Keepalived({
      routerId,
      folder: join(folder, 'vrrp'),
      namespace: this.namespace,
      advertMs,
      log,
      onEvent,
    });
  }

  async locate({ routing }: DesiredRouter): Promise<Site> {
    return siteOf(this.namespace, plannedLinks(routing));
  }

  async build({ routing }: DesiredRouter, verify: boolean): Promise<Built> {
    const text = JSON.stringify(routing);
    let site = !verify && this.#last?.routing === text ? this.#last.site : undefined;
    let problems: string[] = [];
    let links: Link[] | undefined;
    if (!site) {
      this.#last = undefined;
      problems = await buildRouter(this.namespace, this.#routerId, routing, this.#bridges);
      links = await listLinks(this.namespace);
      // A backup holds no address, yet its guard must be ready for the moment that it does.
      site = siteOf(this.namespace, routing.ha ? plannedLinks(routing) : links);
      if (problems.length === 0) this.#last = { routing: text, site };
    }
    const connected = !problems.some((problem) => problem.startsWith('qg-'));
    const election = routing.ha ? await this.#keepalived.converge(routing, routing.ha, links, connected) : undefined;
    return { site, connected, election, problems };
  }

  async presume(routing: DesiredRouting): Promise<Site | undefined> {
    if (routing.ha) return undefined;
    this.#last = { routing: JSON.stringify(routing), site: siteOf(this.namespace, plannedLinks(routing)) };
    return this.#last.site;
  }

  async remove(): Promise<void> {
    this.#last = undefined;
    await this.#keepalived.remove();
    await removeRouter(this.namespace, this.#bridges);
  }

  detach(): void {
    this.#keepalived.detach();
  }
}

type Seen = Pick<Link, 'name' | 'up' | 'addresses'>;

function plannedLinks({ ports }: DesiredRouting): Seen[] {
  return ports.map((port) => ({ name: interfaceOf(port), up: true, addresses: port.addresses }));
}

/** Goes by the interface names that Neutron's routers have too. */
function siteOf(namespace: string, links: readonly Seen[]): Site {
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
