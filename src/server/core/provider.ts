/** What differs, for the server, between the places where tunnels can run. */
import type { RoutingSpec } from '../../contract/routing-spec.js';
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import type { ProviderName } from '../../model/network.js';
import type { RouterPorts } from '../network/router-ports.js';
import type { Db, Row, Tables } from '../store/tables.js';
import type { Change, Marked } from './change.js';
import type { ServerContext } from './context.js';

export interface Liveness {
  readonly alive: boolean;
  readonly heardAt: number;
}

export interface Provider {
  readonly name: ProviderName;
  /** What a network that is not on a physical one is. */
  readonly privateNetworks: { readonly type: Row<'networks'>['provider_network_type']; readonly mtu: number };
  /** Which routers need a host. */
  readonly hosts: 'every router' | 'routers with a service';

  /** Starts the provider's own loops, and gives the function that stops them. */
  start(context: ServerContext): () => Promise<void>;

  livenessOf(context: ServerContext, agent: Tables['agents']): Liveness;
  /** Whether it is for this server to act on dead agents, and what it knows of them is current. */
  mayJudge(): boolean;
  /** The physical networks that it knows of besides the agents'. */
  physicalNetworks(): string[];

  /**
   * Makes the rows that follow from a router as it now is, gives its services their addresses, and refuses what
   * would pull the ground from under them. The router may have been deleted. False if its hosts need not be told.
   */
  settle(change: Change, routerId: string): Promise<boolean>;
  /** The other routers that must be on the same host. */
  companionsOf(db: Db, routerId: string): Promise<string[]>;
  /** Notes what must be passed on outside the database, and gives the function to call after the commit. */
  record(change: Change, marked: readonly Marked[]): Promise<() => void>;

  /** The links of the namespace that the host runs. Null if it is to run nothing. */
  routing(context: ServerContext, db: Db, router: HostedRouter): Promise<RoutingSpec | null>;
}

export interface HostedRouter {
  readonly row: Row<'routers'>;
  readonly ports: RouterPorts;
  readonly tunnels: readonly TunnelSpec[];
  readonly slot: number;
}
