/** How the status of connections and services changes. Whoever changes it has claimed the router. */
import { type Down, down, isServed, type ReportedState, type Status, whyDisabled } from '../../model/status.js';
import type { Change } from '../core/context.js';
import { connectionsOfRouter } from '../queries/connections.js';
import type { Placement } from '../queries/placements.js';
import { updateRow } from '../store/rows.js';
import type { Db, Row } from '../store/tables.js';
import { recordTransition } from './history.js';

type Connection = Row<'ipsec_site_connections'>;

/** With `generation`, it also says which settings it describes. Null is from an agent that cannot say. */
export type NewState = ReportedState & { readonly generation?: number | null };

const ELECTING = down('negotiating', 'The two hosts of the router are choosing which of them runs the tunnel.');

/** Where no host's word can be had, the server says why. */
export async function followPlacement(change: Change, routerId: string, slots: readonly Placement[]): Promise<void> {
  const reachable = slots.filter(({ host, lost }) => host !== null && !lost);
  if (slots.length === 0 || reachable.some(({ standby }) => !standby)) return;
  const unreachable = slots.some(({ lost, standby }) => lost && (!standby || reachable.length === 0));
  const state = unreachable ? down('agent_unreachable') : reachable.length > 0 ? ELECTING : down('unscheduled');
  await declareDown(change, routerId, state);
}

/** A connection that is known to be disabled keeps that as its reason. */
export async function declareDown(change: Change, routerId: string, state: Down): Promise<void> {
  const disabled = await change.db
    .selectFrom('vpnservices')
    .select('id')
    .where('router_id', '=', routerId)
    .where('admin_state_up', '=', 0)
    .execute();
  await setStates(change, routerId, (row) => {
    const off = whyDisabled(row.admin_state_up === 1, !disabled.some(({ id }) => id === row.vpnservice_id));
    // A host that cannot be reached has not heard of it, and may be running the tunnel.
    const known = off && (row.status_reason === 'admin_disabled' || state.reason !== 'agent_unreachable');
    return { ...(known ? off : state), generation: row.generation };
  });
}

/** A service is ACTIVE while its gateway serves at least one of its connections, whatever the peer does. */
export async function followConnections(db: Db, serviceId: string, rows: readonly Connection[]): Promise<void> {
  const served = rows.some((row) => isServed(row.status_reason));
  // Nothing runs for a service without connections, so it is as it was when new.
  const undecided = rows.every((row) => row.status === 'PENDING_CREATE');
  const status: Status = served ? 'ACTIVE' : undecided ? 'PENDING_CREATE' : 'DOWN';
  await updateRow(db, 'vpnservices', serviceId, { status });
}

/** `connections` are all of the router's, if the caller has read them already. */
export async function setStates(
  change: Change,
  routerId: string,
  stateOf: (row: Connection) => NewState | undefined,
  connections?: readonly Connection[],
): Promise<void> {
  const rows: Connection[] = [];
  const services = new Set<string>();
  for (const row of connections ?? (await connectionsOfRouter(change.db, routerId))) {
    const state = stateOf(row);
    if (state) services.add(row.vpnservice_id);
    rows.push(state ? await setState(change, row, state) : row);
  }
  for (const id of services) {
    await followConnections(
      change.db,
      id,
      rows.filter((row) => row.vpnservice_id === id),
    );
  }
}

async function setState(change: Change, row: Connection, state: NewState): Promise<Connection> {
  const { context, db } = change;
  const [reason, detail] = state.status === 'DOWN' ? [state.reason, state.detail] : [null, null];
  // Heat fails a stack on DOWN, so a new connection is given time.
  const young = row.status === 'PENDING_CREATE' && row.created_at > context.now() - context.settings.pendingTimeoutMs;
  const status = young && reason !== null && reason !== 'admin_disabled' ? row.status : state.status;
  const { generation: observed_generation = row.observed_generation } = state;
  if (status === row.status && reason === row.status_reason && detail === row.status_detail) {
    if (observed_generation !== row.observed_generation)
      await updateRow(db, 'ipsec_site_connections', row.id, { observed_generation });
    return { ...row, observed_generation };
  }
  const now = new Date(context.now()).toISOString();
  const values = {
    status,
    status_reason: reason,
    status_detail: detail,
    status_changed_at: status === row.status ? row.status_changed_at : now,
  };
  await updateRow(db, 'ipsec_site_connections', row.id, { ...values, observed_generation });
  await recordTransition(db, row.id, values, now);
  change.afterCommit(() => context.log.info({ connection: row.id, status, reason }, 'Connection status changed'));
  return { ...row, ...values, observed_generation };
}
