/** Questions and requests that go to a connection's agent, and are answered while the client waits. */
import { call } from '../../bus/bus.js';
import type { Method } from '../../contract/method.js';
import {
  agentTopic,
  INSPECT_TIMEOUT_MS,
  inspectConnection,
  listRoutes,
  resetConnection,
} from '../../contract/methods.js';
import { type BgpRoutes, NO_ROUTES } from '../../model/bgp.js';
import { type Caller, requireWriter } from '../../model/caller.js';
import { type Diagnostics, SOURCE_DETAILS, type Source } from '../../model/diagnostics.js';
import { ApiError } from '../../model/errors.js';
import { explain } from '../../model/explanation.js';
import { withNarrowing } from '../../model/narrowing.js';
import { isFailure, isOutdated, REASON_DETAILS } from '../../model/status.js';
import { messageOf } from '../../runtime/failure.js';
import type { Subject } from '../audit/audit.js';
import type { ServerContext } from '../core/context.js';
import type { GatewayId } from '../queries/gateways.js';
import { activeSlotOf, gatewayOfConnection, loadGateway } from '../queries/gateways.js';
import { getRow, getVisible } from '../resources/collection.js';
import { CONNECTIONS, ROUTERS, SERVICES } from '../resources/sources.js';
import { historyOf } from '../status/history.js';
import { loadObstacles } from '../status/obstacles.js';
import { loadRedundancy } from '../status/redundancy.js';
import type { Db } from '../store/tables.js';
import { keysSetOn } from './authentication.js';

const TIMEOUT_MS = INSPECT_TIMEOUT_MS + 1000;
/** Each of a connection's many peer CIDRs may have a warning. */
const MAX_WARNINGS = 20;

const NOT_INSPECTED = {
  observed_at: null,
  counted_since: null,
  engine: null,
  packets_in: null,
  packets_out: null,
  bytes_in: null,
  bytes_out: null,
  ike_sas: [],
  child_sas: [],
  pairs: [],
  events: [],
  traffic_history: [],
  key_in_use: null,
  certificates: [],
  standby: false,
  bgp: null,
  bandwidth: null,
} satisfies Partial<Diagnostics>;

export async function diagnose(context: ServerContext, caller: Caller, id: string): Promise<Diagnostics> {
  const answer = await askAgent(context, caller, id, inspectConnection);
  const seen = (typeof answer === 'object' && answer.inspection) || undefined;
  const source = typeof answer === 'string' ? answer : !answer.fresh && seen ? 'stale' : seen ? 'live' : 'not_received';
  // This is read after the agent has answered, so that the status is no older than the inspection.
  const [row, history, warnings, redundancy] = await context.store.read(async (db) => {
    const row = await getVisible({ db, caller }, CONNECTIONS, id);
    const router = await getRow(db, ROUTERS, (await getRow(db, SERVICES, row.vpnservice_id)).router_id);
    const obstaclesOf = await loadObstacles(context, db, router, [row]);
    return [
      row,
      await historyOf(db, row.id),
      obstaclesOf(row).warnings,
      await loadRedundancy({ context, db }, router.id, row.id, source !== 'agent_unreachable'),
    ] as const;
  });
  const { status, status_reason, status_detail, generation, observed_generation } = row;
  const failure = history.find((each) => isFailure(each.status_reason));
  const narrowed = withNarrowing(seen ?? NOT_INSPECTED);
  return {
    connection_id: row.id,
    status,
    status_reason,
    status_detail,
    generation,
    observed_generation,
    source,
    source_detail: SOURCE_DETAILS[source],
    ...(seen ?? NOT_INSPECTED),
    pairs: narrowed.pairs,
    keys_set: keysSetOn(row),
    bandwidth_ceiling_mbps: row.bandwidth_ceiling_mbps,
    last_failure: failure
      ? { at: failure.changed_at, reason: String(failure.status_reason), detail: failure.status_detail }
      : null,
    steps: explain({ ...row, source, inspection: seen }),
    redundancy,
    warnings: [...warnings, ...(seen?.warnings ?? []), ...narrowed.warnings].slice(0, MAX_WARNINGS),
  };
}

/** Without BGP, and while the connection cannot run, there are none. */
export async function routesOf(context: ServerContext, caller: Caller, id: string): Promise<BgpRoutes> {
  const row = await context.store.read((db) => getVisible({ db, caller }, CONNECTIONS, id));
  const stopped = !isOutdated(row) && row.status_reason === 'unsupported_on_host';
  if (row.route_mode !== 'bgp' || stopped) return NO_ROUTES;
  const answer = await askAgent(context, caller, id, listRoutes);
  if (answer === 'agent_unreachable') throw new ApiError('ServiceUnavailable', SOURCE_DETAILS[answer]);
  return (typeof answer === 'object' && answer) || NO_ROUTES;
}

export async function reset(context: ServerContext, caller: Caller, id: string, subject: Subject): Promise<void> {
  const row = await context.store.read((db) => getVisible({ db, caller }, CONNECTIONS, id));
  subject.owner = row.project_id;
  requireWriter(caller);
  if (!isOutdated(row) && (row.status_reason === 'admin_disabled' || row.status_reason === 'unsupported_on_host')) {
    throw new ApiError('ConnectionNotResettable', row.status_detail ?? REASON_DETAILS[row.status_reason]);
  }
  const answer = await askAgent(context, caller, id, resetConnection);
  if (answer === true) return;
  const why = SOURCE_DETAILS[answer === false ? 'not_received' : answer];
  throw new ApiError(answer === 'agent_unreachable' ? 'ServiceUnavailable' : 'ConnectionNotResettable', why);
}

/** Returns the answer, or why there is none. */
async function askAgent<Result>(
  context: ServerContext,
  caller: Caller,
  id: string,
  method: Method<{ router_id: string; connection_id: string }, Result>,
): Promise<Result | Source> {
  const { row, args, where } = await context.store.read(async (db) => {
    const row = await getVisible({ db, caller }, CONNECTIONS, id);
    const { router_id } = await getRow(db, SERVICES, row.vpnservice_id);
    const where = await whereToAsk(context, db, gatewayOfConnection(router_id, row));
    return { row, args: { router_id, connection_id: row.id }, where };
  });
  if (typeof where === 'string') return where;
  return call(context.bus, agentTopic(where.host), method, args, TIMEOUT_MS).catch((error) => {
    const named = { connection: id, connection_name: row.name, project: row.project_id };
    context.log.debug({ ...named, host: where.host }, `No answer to ${method.name}: ${messageOf(error)}`);
    return 'agent_unreachable';
  });
}

async function whereToAsk(context: ServerContext, db: Db, id: GatewayId): Promise<{ readonly host: string } | Source> {
  const gateway = await loadGateway(db, id);
  const host = gateway && activeSlotOf(gateway)?.host;
  if (host) return (await context.core.hasStockAgent(db, host)) ? 'stock_agent' : { host };
  const slots = gateway?.slots.filter((slot) => slot.host !== null) ?? [];
  if (slots.length === 0) return 'unscheduled';
  return slots.some(({ lost }) => lost) ? 'agent_unreachable' : 'electing';
}
