import type { HttpAnswer, HttpRequest } from '../../client/http.js';
import type { Bus, Handler } from '../../bus/bus.js';
import type { Log } from '../../runtime/log.js';
import type { Resolver } from '../../runtime/resolver.js';
import type { Sealer } from '../../runtime/sealer.js';
import type { Store } from '../store/store.js';
import type { ServerSettings } from './settings.js';
import { ApiError } from '../../model/errors.js';
import type { Attributes } from '../../model/input.js';
import type { Caller } from '../../model/caller.js';
import type { Db } from '../store/tables.js';
import type { ProviderName } from '../../model/network.js';
import type { ResourceTable } from '../store/tables.js';
import type { RouterPorts } from '../queries/router-ports.js';
import type { RoutingSpec } from '../../contract/routing-spec.js';
import type { Row } from '../store/tables.js';
import type { Tables } from '../store/tables.js';
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import type { Warning } from '../../model/diagnostics.js';

/** What the server's use cases work with. */
export interface ServerContext {
  /** The database's. Agents of any other cloud are not served. */
  readonly cloudId: string;
  readonly store: Store;
  readonly sealer: Sealer;
  readonly bus: Bus;
  readonly provider: Provider;
  /** Absent where the network core is the built-in one. */
  readonly core?: NetworkCore | undefined;
  readonly settings: ServerSettings;
  readonly resolve: Resolver;
  readonly now: () => number;
  readonly log: Log;
}

export interface Change {
  readonly context: ServerContext;
  readonly db: Db;
  /**
   * Makes other transactions that claim the row wait for this one. What is read afterwards is up to date, so
   * a rule over several rows holds if every writer first claims the row that they all belong to.
   */
  claim(table: ResourceTable, id: string): Promise<void>;
  /** Declares that the row is made, changed or deleted. A claim does that too. */
  mark(table: ResourceTable, id: string): void;
  /** Claims the router, and declares that what its hosts should run is changing. They get a hint after the commit. */
  touchRouter(routerId: string): Promise<void>;
  /** All that have been touched. */
  readonly routers: ReadonlySet<string>;
  hint(hint: Hint): void;
  /** Makes what follows from the routers touched so far. It runs before the commit in any case. */
  settle(): Promise<void>;
  /** If `effect` throws, the change stands and its caller gets the error. */
  afterCommit(effect: () => void): void;
}

export interface Marked {
  readonly table: ResourceTable;
  readonly id: string;
}

export interface Hint {
  readonly host: string;
  readonly routerId: string;
  readonly revision?: number | undefined;
  /** Set if the router has left the host. */
  readonly removed?: true;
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

export interface Liveness {
  readonly alive: boolean;
  readonly heardAt: number;
}

export interface HostedRouter {
  readonly row: Row<'routers'>;
  readonly ports: RouterPorts;
  readonly tunnels: readonly TunnelSpec[];
  readonly slot: number;
}

export interface NetworkCore {
  /** Brings the router's rows up to date, and refuses if the core does not show it to the caller. */
  admitRouter(context: ServerContext, caller: Caller, id: string): Promise<void>;
  /** The same for subnets. Gives the ids of those that the caller sees. */
  admitSubnets(context: ServerContext, caller: Caller, ids: readonly string[]): Promise<Set<string>>;
  /** Brings the rows of a router that has a service up to date. */
  refreshRouter(context: ServerContext, id: string): Promise<void>;
  /** The same, but only if the core's router has never been read. */
  knowRouter(context: ServerContext, id: string): Promise<void>;
  /** Waits, for a while, until the router's last change has been tried in the core. */
  catchUp(routerId: string): Promise<void>;
  /** What to tell a client whose change the core has not taken. */
  failureOf(db: Db, routerId: string): Promise<ApiError>;
  /** Gives, for a peer CIDR that the router does not send to the tunnels, a cause that waiting will not remove. */
  whyUnrouted(db: Db, router: Row<'routers'>): Promise<(peer: string) => Warning | undefined>;
  /** As the core shows them to the caller. */
  showRouters(caller: Caller, ids: readonly string[]): Promise<Attributes[]>;
  /** Passes a client's request on. `url` is a path with its query. */
  relay(request: HttpRequest): Promise<HttpAnswer>;
  /** Adds the calls that the core's own agents make. */
  answerAgents(context: ServerContext, own: ReadonlyMap<string, Handler>): ReadonlyMap<string, Handler>;
}

