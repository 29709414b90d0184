/** What the use cases ask of a network core that is another service's. Only what takes a `Db` is for a transaction. */

import type { Handler } from '../../bus/bus.js';
import type { HttpAnswer, HttpRequest } from '../../client/http.js';
import type { Caller } from '../../model/caller.js';
import type { Warning } from '../../model/diagnostics.js';
import type { ApiError } from '../../model/errors.js';
import type { Attributes } from '../../model/input.js';
import type { Db, Row } from '../store/tables.js';
import type { ServerContext } from './context.js';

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
