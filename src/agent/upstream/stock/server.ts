/** The link to an unmodified neutron-server, which takes only the calls and arguments of its own agents. */
import { z } from 'zod';
import { type Bus, call } from '../../../bus/bus.js';
import type { GatewaySpec, Names } from '../../../contract/gateway-spec.js';
import { parse } from '../../../contract/method.js';
import { SERVER_TOPIC } from '../../../contract/methods.js';
import type { StatusReport, TunnelReport } from '../../../contract/report.js';
import type { RoutingSpec } from '../../../contract/routing-spec.js';
import { readAnySpec, type SpecV1 } from '../../../contract/spec-v1.js';
import { type StockService, stockService, updateStatus } from '../../../contract/stock.js';
import type { ProviderName } from '../../../model/network.js';
import type { Log } from '../../../runtime/log.js';
import { gatewayLog } from '../../stage/gateway-log.js';
import type { HintKind, ServerLink } from '../server-link.js';
import { Listing, type ListingTimeouts } from './listing.js';
import { FOREIGN_ROUTING, fetchGateway, type Gateway, gatewayRouting } from './routing.js';

/** What is remembered of a router from one fetch to the next. */
interface Known {
  services: readonly StockService[];
  gateway?: { readonly value: Gateway; readonly serviceIds: string; readonly at: number };
  /** The state of each connection as it was last logged. */
  readonly logged: Map<string, string>;
}

export interface StockSettings {
  readonly host: string;
  readonly provider: ProviderName;
  readonly timeouts: ListingTimeouts;
}

export class StockServer implements ServerLink {
  readonly #bus: Bus;
  readonly #settings: StockSettings;
  readonly #log: Log;
  readonly #listing: Listing;
  readonly #known = new Map<string, Known>();

  constructor(bus: Bus, settings: StockSettings, log: Log) {
    this.#bus = bus;
    this.#settings = settings;
    this.#log = log;
    this.#listing = new Listing(bus, settings.host, settings.timeouts);
  }

  onHint(routerId: string, kind: HintKind): void {
    this.#listing.onHint(routerId, kind);
  }

  list(starting: boolean): Promise<string[]> {
    if (starting) this.#listing.invalidate();
    return this.#listing.routerIds();
  }

  async fetch(id: string): Promise<GatewaySpec | null> {
    const listed = await this.#listing.servicesOf(id);
    if (!listed) {
      this.#known.delete(id);
      return null;
    }
    const services = parse("router's services", z.array(stockService), listed).sort(byId);
    const known: Known = this.#known.get(id) ?? { services, logged: new Map() };
    this.#known.set(id, known);
    known.services = services;
    const names = namesOf(services);
    for (const logged of known.logged.keys())
      if (!Object.hasOwn(names.connections, logged)) known.logged.delete(logged);
    const routing = this.#settings.provider === 'ovn' ? await this.#routing(id, known) : FOREIGN_ROUTING;
    // A stock server keeps none of these counters.
    const counters = { revision: 0, epoch: 0, placed_at: 0, report_sequence: 0 };
    const spec = readAnySpec({ id, ...counters, routing, vpnservices: services.map(serviceOf) });
    return { ...spec, names };
  }

  /** The server accepts a status from any host, so an HA backup must not report. */
  async report({ router_id, ha_state, status }: StatusReport): Promise<void> {
    const known = this.#known.get(router_id);
    if (!known || ha_state === 'backup' || status.length === 0) return;
    const rows = known.services.flatMap((service) => [service, ...service.ipsec_site_connections]);
    const pending = new Set(rows.filter((row) => row.status.startsWith('PENDING_')).map(({ id }) => id));
    const stock = <Status>(id: string, status: Status) => ({ status, updated_pending_status: pending.has(id) });
    const states = status.flatMap((service) => Object.entries(service.ipsec_site_connections));
    const log = gatewayLog(this.#log, this.#settings.host, router_id, () => namesOf(known.services));
    for (const [id, state] of states) logChange(log, known, id, state);
    await call(this.#bus, SERVER_TOPIC, updateStatus, {
      status: status.map((service) => ({
        id: service.id,
        ...stock(service.id, service.status),
        ipsec_site_connections: Object.fromEntries(
          Object.entries(service.ipsec_site_connections).map(([id, state]) => [id, stock(id, state.status)]),
        ),
      })),
    });
  }

  /**
   * The gateway's ports last as long as the router has services. No hint announces a change to them, so the cache
   * expires.
   */
  async #routing(id: string, known: Known): Promise<RoutingSpec> {
    const [serviceIds, at] = [known.services.map((service) => service.id).join(), performance.now()];
    if (known.gateway?.serviceIds !== serviceIds || at - known.gateway.at >= this.#settings.timeouts.keepMs)
      known.gateway = { value: await fetchGateway(this.#bus, id), serviceIds, at };
    const connections = known.services.flatMap((service) => service.ipsec_site_connections);
    return gatewayRouting(
      known.gateway.value,
      connections.flatMap((connection) => connection.local_cidrs),
    );
  }
}

/** The stock API has no field for a reason, so reasons go to the log. */
function logChange(log: Log, { logged }: Known, connection: string, state: TunnelReport): void {
  const [reason, text] = state.status === 'DOWN' ? [state.reason, `DOWN: ${state.detail}`] : [undefined, 'ACTIVE'];
  if (logged.get(connection) === text) return;
  logged.set(connection, text);
  log.info({ connection, status: state.status, reason }, `The connection is ${text}`);
}

/** A stock server does not send the router's name. */
function namesOf(services: readonly StockService[]): Names {
  const connections = services.flatMap((service) => service.ipsec_site_connections);
  return { connections: Object.fromEntries(connections.map(({ id, name, project_id }) => [id, { name, project_id }])) };
}

/** The server gives rows in no order, and does not say how old they are. */
function byId(a: { readonly id: string }, b: { readonly id: string }): number {
  return a.id < b.id ? -1 : 1;
}

/** Identities keep the `@` that the server has put before them, so peers see what a stock agent showed them. */
function serviceOf(service: StockService): SpecV1['vpnservices'][number] {
  return { ...service, flavor_id: null, ipsec_site_connections: service.ipsec_site_connections.toSorted(byId) };
}
