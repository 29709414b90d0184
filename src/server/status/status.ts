/**
 * Writes the status of connections and services.
 *
 * Status is observed: it comes from an agent's report, or from the server when no agent can report. Both go through
 * `setStates`, which records each transition in the history and derives the service's status from its connections. The
 * caller must have locked the router, so that two writers cannot interleave.
 */
import { type Down, down, isServed, type ReportedState, type Status, whyDisabled } from '../../model/status.js';
import { groupBy } from '../../runtime/group-by.js';
import type { Change } from '../core/context.js';
import { connectionsOfRouter } from '../queries/connections.js';
import type { GatewayId, VpnGateway } from '../queries/gateways.js';
import { servicesOfRouter } from '../queries/services.js';
import { writeOfAll } from '../queries/shared-statements.js';
import { inBatches, updateKnownRows, updateRow } from '../store/rows.js';
import type { Db, Row } from '../store/tables.js';
import { bit } from '../store/tables.js';
import { NO_SECOND_HOST } from './gateways.js';
import { recordTransitions } from './history.js';

type Connection = Row<'ipsec_site_connections'>;

export type NewState = ReportedState & {
  /** The generation that the state describes, if that changes. Null is from an agent that cannot say. */
  readonly generation?: number | null;
  /** Set if the tunnel is up, and the connection becomes ACTIVE as soon as its route is in place. */
  readonly awaitsRoute?: boolean;
};

/** A change of these is a transition. */
const SHOWN = ['status', 'status_reason', 'status_detail'] as const;
const INTERNAL = ['observed_generation', 'awaits_route'] as const;

type Columns = Pick<Connection, (typeof SHOWN | typeof INTERNAL)[number]>;
type Update = { readonly routerId: string; readonly row: Connection; readonly values: Columns };
type ServiceUpdate = { readonly row: Row<'vpnservices'>; readonly status: Status };

const ELECTING = down('negotiating', 'The two hosts of the router are choosing which of them runs the tunnel.');

/** If the gateway has no host whose reports count, sets its connections DOWN with the reason for that. */
export async function deriveFromPlacement(change: Change, gateway: VpnGateway, isTwin: boolean): Promise<void> {
  const { slots } = gateway;
  const reachable = slots.filter(({ host, lost }) => host !== null && !lost);
  if (slots.length === 0 || reachable.some(({ standby }) => !standby)) return;
  const unreachable = slots.some(({ lost, standby }) => lost && (!standby || reachable.length === 0));
  const unscheduled = isTwin ? down('unscheduled', NO_SECOND_HOST) : down('unscheduled');
  const state = unreachable ? down('agent_unreachable') : reachable.length > 0 ? ELECTING : unscheduled;
  await declareDown(change, gateway, state);
}

/** Sets the gateway's connections DOWN. One that is known to be disabled keeps that as its reason. */
export async function declareDown(change: Change, { routerId, index }: GatewayId, state: Down): Promise<void> {
  const disabled = await change.db
    .selectFrom('vpnservices')
    .select('id')
    .where('router_id', '=', routerId)
    .where('admin_state_up', '=', 0)
    .execute();
  await setStates(change, routerId, (row) => {
    if (row.gateway_index !== index) return undefined;
    const off = whyDisabled(row.admin_state_up === 1, !disabled.some(({ id }) => id === row.vpnservice_id));
    // A host that cannot be reached has not heard that the connection is disabled, and may be running the tunnel.
    const known = off && (row.status_reason === 'admin_disabled' || state.reason !== 'agent_unreachable');
    return { ...(known ? off : state), generation: row.generation };
  });
}

/** A service is ACTIVE while its gateway serves at least one of its connections, whatever the peer does. */
export function serviceStatusOf(rows: readonly Connection[]): Status {
  if (rows.some((row) => isServed(row.status_reason))) return 'ACTIVE';
  // Nothing runs for a service without connections, so it returns to the status of a new one.
  return rows.every((row) => row.status === 'PENDING_CREATE') ? 'PENDING_CREATE' : 'DOWN';
}

export async function deriveServiceStatus(db: Db, serviceId: string, rows: readonly Connection[]): Promise<void> {
  await updateRow(db, 'vpnservices', serviceId, { status: serviceStatusOf(rows) });
}

/**
 * Stores the state that `stateOf` gives each of the router's connections, and derives the status of their services.
 * A caller that has read all the router's connections passes them, which saves a query.
 */
export async function setStates(
  change: Change,
  routerId: string,
  stateOf: (row: Connection) => NewState | undefined,
  connections?: readonly Connection[],
): Promise<void> {
  const rows: Connection[] = [];
  const updates: Update[] = [];
  const serviceIds = new Set<string>();
  for (const row of connections ?? (await connectionsOfRouter(change.db, routerId))) {
    const state = stateOf(row);
    if (state) serviceIds.add(row.vpnservice_id);
    const values = state && columnsOf(change, row, state);
    if (values && differsIn([...SHOWN, ...INTERNAL], row, values)) updates.push({ routerId, row, values });
    rows.push({ ...row, ...values });
  }
  await writeStates(change, updates);
  if (serviceIds.size === 0) return;
  const ofService = groupBy(rows, (row) => row.vpnservice_id);
  const services = (await servicesOfRouter(change.db, routerId))
    .filter(({ id }) => serviceIds.has(id))
    .map((row) => ({ row, status: serviceStatusOf(ofService.get(row.id) ?? []) }));
  await writeServiceStatuses(
    change,
    services.filter(({ row, status }) => row.status !== status),
  );
}

function columnsOf({ context }: Change, row: Connection, state: NewState): Columns {
  const [reason, detail] = state.status === 'DOWN' ? [state.reason, state.detail] : [null, null];
  // Heat fails a stack on DOWN, so a new connection is given time.
  const young = row.status === 'PENDING_CREATE' && row.created_at > context.now() - context.settings.pendingTimeoutMs;
  const { generation: observed_generation = row.observed_generation } = state;
  return {
    status: young && reason !== null && reason !== 'admin_disabled' ? row.status : state.status,
    status_reason: reason,
    status_detail: detail,
    observed_generation,
    awaits_route: bit(state.awaitsRoute ?? false),
  };
}

function differsIn(columns: readonly (keyof Columns)[], row: Connection, values: Columns): boolean {
  return columns.some((column) => row[column] !== values[column]);
}

/** Connections that get the same values share a statement. */
const writeStates = writeOfAll(async ({ context, db, afterCommit }: Change, updates: readonly Update[]) => {
  const now = new Date(context.now()).toISOString();
  const timed = updates.map(({ row, values }) => ({
    row,
    values: { ...values, status_changed_at: values.status === row.status ? undefined : now },
  }));
  for (const alike of groupBy(timed, ({ values }) => JSON.stringify(values)).values()) {
    const rows = alike.map(({ row }) => row);
    await updateKnownRows(db, 'ipsec_site_connections', rows, alike[0].values);
  }
  const transitions = updates.filter(({ row, values }) => differsIn(SHOWN, row, values));
  const states = transitions.map(({ row, values }) => ({ ...values, connection_id: row.id }));
  await recordTransitions(db, states, now);
  const routerNames = await loadRouterNames(
    db,
    transitions.map(({ routerId }) => routerId),
  );
  for (const { routerId, row, values } of transitions) {
    const router = { router: routerId, router_name: routerNames.get(routerId) };
    const named = { ...router, connection: row.id, connection_name: row.name, project: row.project_id };
    const { status, status_reason: reason } = values;
    afterCommit(() => context.log.info({ ...named, status, reason }, 'Connection status changed'));
  }
});

async function loadRouterNames(db: Db, ids: readonly string[]): Promise<Map<string, string>> {
  const rows = await inBatches(ids, (batch) =>
    db.selectFrom('routers').select(['id', 'name']).where('id', 'in', batch).execute(),
  );
  return new Map(rows.map(({ id, name }) => [id, name]));
}

const writeServiceStatuses = writeOfAll(async ({ db }, updates: readonly ServiceUpdate[]) => {
  for (const [status, alike] of groupBy(updates, (update) => update.status)) {
    const rows = alike.map(({ row }) => row);
    await updateKnownRows(db, 'vpnservices', rows, { status });
  }
});
