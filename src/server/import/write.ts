/** Applies a plan, in the transaction that computed it. */

import { sql } from 'kysely';
import { z } from 'zod';
import { ApiError } from '../../model/errors.js';
import { down, type Status, whyDisabled } from '../../model/status.js';
import { SetupError } from '../../runtime/failure.js';
import type { Sealer } from '../../runtime/sealer.js';
import { recordFeatureUse } from '../cluster/feature-uses.js';
import { adoptRouter } from '../providers/neutron/adoption.js';
import { markDue } from '../providers/neutron/sync-state.js';
import { SECRETS, seal } from '../secrets/columns.js';
import { recordTransition } from '../status/history.js';
import { factOf } from '../store/facts.js';
import { deleteRow, inBatches, insertRows, updateRow } from '../store/rows.js';
import type { Db } from '../store/tables.js';
import { noteAffected } from '../store/write-set.js';
import { raiseGenerations } from '../vpn/generation.js';
import { LATER_FIELDS } from './fields.js';
import { differingFields, type Item, KINDS, keyOf, referencesOf, type SourceItem } from './items.js';
import type { Plan } from './merge.js';
import type { TargetState } from './target.js';
import type { SourceState } from './translate.js';

const LABELS = ['project_id', 'name', 'description'];

/** The columns by which a connection refers to an object of each kind. */
const REFERRED_TO_BY = {
  routers: [],
  ikepolicies: ['ikepolicy_id'],
  ipsecpolicies: ['ipsecpolicy_id'],
  endpoint_groups: ['local_ep_group_id', 'peer_ep_group_id'],
  vpnservices: ['vpnservice_id'],
  ipsec_site_connections: ['id'],
} as const;

export interface WriteContext {
  readonly db: Db;
  readonly sealer: Sealer;
  readonly now: number;
  readonly source: SourceState;
  readonly target: TargetState;
}

/** Locks every row against running servers, in their own order: a router before what is on it. */
export async function lockAll(db: Db): Promise<void> {
  for (const table of KINDS) await sql`update ${sql.table(table)} set revision = revision + 1`.execute(db);
}

export async function writePlan(context: WriteContext, { add, update, remove }: Plan): Promise<void> {
  const { db, source, target } = context;
  const written = [...add, ...update].sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind));
  const keyId = await factOf(db, 'psk_key_id');
  const routers = new Map(
    [...target.items.values(), ...written].filter(({ kind }) => kind === 'routers').map((item) => [item.id, item]),
  );
  // This comes before the inserts, so that a new connection stays at generation 1.
  for (const item of update) await raiseGenerationsFor(context, item);
  for (const item of written) await writeItem(context, item, routers, keyId);
  for (const item of written) await recordFeatures(context, item);
  for (const item of remove)
    await (item.kind === 'routers' ? releaseRouter(db, item.id) : deleteRow(db, item.kind, item.id));

  const updated = new Set(update.filter(({ kind }) => kind !== 'routers').map(keyOf));
  const dependants = [...target.items.values()].filter((item) =>
    referencesOf(item).some((ref) => updated.has(keyOf(ref))),
  );
  const routerOf = (item: Item | undefined): string[] => {
    if (item?.kind === 'vpnservices') return [item.fields.router_id];
    if (item?.kind !== 'ipsec_site_connections') return [];
    const key = keyOf({ kind: 'vpnservices', id: item.fields.vpnservice_id });
    return routerOf(source.items.get(key) ?? target.items.get(key));
  };
  for (const id of new Set([...written, ...remove, ...dependants].flatMap(routerOf))) await scheduleResync(db, id);
}

/** As in the API, a new name or description is no change that a tunnel must apply. */
async function raiseGenerationsFor({ db, target }: WriteContext, item: SourceItem): Promise<void> {
  const before = target.items.get(keyOf(item));
  if (!before || differingFields(item, before).every((field) => LABELS.includes(field))) return;
  for (const column of REFERRED_TO_BY[item.kind]) await raiseGenerations(db, column, item.id);
}

async function recordFeatures({ db, now, target }: WriteContext, item: SourceItem): Promise<void> {
  const { kind, id, fields } = item;
  if (kind !== 'ikepolicies' && kind !== 'ipsecpolicies' && kind !== 'ipsec_site_connections') return;
  await recordFeatureUse(db, () => now, kind, { id, ...fields }, target.items.get(keyOf(item))?.fields).catch(
    (error) => {
      throw error instanceof ApiError ? new SetupError(`${error.message} Nothing was changed.`) : error;
    },
  );
}

/** Marks the router as not yet read from Neutron. A server then reconciles it and notifies its host. */
async function scheduleResync(db: Db, routerId: string): Promise<void> {
  await db.updateTable('neutron_routers').set({ seen_revision: null }).where('router_id', '=', routerId).execute();
  await markDue(db, routerId);
}

/** `routers` are as they will be afterwards. */
async function writeItem(
  context: WriteContext,
  item: SourceItem,
  routers: ReadonlyMap<string, Item>,
  keyId: string | undefined,
): Promise<void> {
  const { db, sealer, now, source, target } = context;
  const { id } = item;
  const isNew = !target.items.has(keyOf(item));
  const base = { id, revision: 0, created_at: now };
  switch (item.kind) {
    case 'routers':
      return adopt(context, item, []);
    case 'ikepolicies':
      if (!isNew) return updateRow(db, item.kind, id, item.fields);
      return insertRows(db, item.kind, [{ ...base, ...LATER_FIELDS[item.kind], ...item.fields }]);
    case 'ipsecpolicies':
      if (!isNew) return updateRow(db, item.kind, id, item.fields);
      return insertRows(db, item.kind, [{ ...base, ...LATER_FIELDS[item.kind], ...item.fields }]);
    case 'endpoint_groups': {
      const { endpoints, ...columns } = item.fields;
      if (isNew) await insertRows(db, item.kind, [{ ...base, ...LATER_FIELDS[item.kind], ...columns }]);
      else {
        await updateRow(db, item.kind, id, columns);
        noteAffected(db, item.kind, id);
        await db.deleteFrom('endpoints').where('endpoint_group_id', '=', id).execute();
      }
      let position = 0;
      await inBatches(z.array(z.string()).parse(JSON.parse(endpoints)), (batch) =>
        db
          .insertInto('endpoints')
          .values(batch.map((endpoint) => ({ endpoint_group_id: id, position: position++, endpoint })))
          .execute(),
      );
      return;
    }
    case 'vpnservices': {
      const { router_id, subnet_id } = item.fields;
      const router = routers.get(router_id);
      if (subnet_id && router?.kind === 'routers') await adopt(context, router, [subnet_id]);
      const row = { ...item.fields, status: serviceStatusOf(item) };
      if (isNew)
        await insertRows(db, item.kind, [{ ...base, ...LATER_FIELDS[item.kind], ...row, status_of_gateways: null }]);
      else await updateRow(db, item.kind, id, row);
      return;
    }
    case 'ipsec_site_connections': {
      const { psk, ...columns } = item.fields;
      const row = { ...columns, sealed_psk: seal(sealer, SECRETS.psk, id, psk, keyId) };
      if (!isNew) return updateRow(db, item.kind, id, row);
      const state = { ...connectionStateOf(item, source), status_changed_at: new Date(now).toISOString() };
      // Of connections with the same selectors, the oldest runs. Neutron keeps no ages, so an ACTIVE one is made older.
      const created_at = state.status === 'ACTIVE' ? now - 1 : now;
      await insertRows(db, item.kind, [
        {
          ...base,
          ...LATER_FIELDS[item.kind],
          created_at,
          ...row,
          ...state,
          generation: 1,
          observed_generation: null,
          awaits_route: 0,
          bandwidth_ceiling_mbps: null,
        },
      ]);
      return recordTransition(db, id, state, state.status_changed_at);
    }
  }
}

function adopt({ db, source, now }: WriteContext, { id, fields }: Item<'routers'>, subnetIds: string[]): Promise<void> {
  const ports = {
    gatewayPortId: fields.gateway_port_id,
    transitPortId: fields.transit_port_id,
    transitNetworkId: fields.transit_network_id,
  };
  const projectId = source.routers.get(id)?.projectId ?? '';
  return adoptRouter(db, { routerId: id, projectId, host: fields.host, ...ports, subnetIds }, now);
}

/** Culvert no longer owns the router's ports and routes in Neutron, and will not remove them. */
async function releaseRouter(db: Db, routerId: string): Promise<void> {
  await db.updateTable('neutron_routers').set({ claimed: 0 }).where('router_id', '=', routerId).execute();
}

/** In Culvert a service is in ERROR only if it has no gateway address. */
function serviceStatusOf({ status, fields }: SourceItem<'vpnservices'>): Status {
  if (!fields.external_v4_ip && !fields.external_v6_ip) return 'ERROR';
  return status === 'ACTIVE' || status === 'DOWN' ? status : 'PENDING_CREATE';
}

/** A stock agent reports only changes, so an imported ACTIVE holds until an agent says otherwise. */
function connectionStateOf({ status, fields }: SourceItem<'ipsec_site_connections'>, { items }: SourceState) {
  const service = items.get(keyOf({ kind: 'vpnservices', id: fields.vpnservice_id }));
  const off = whyDisabled(
    fields.admin_state_up === 1,
    service?.kind === 'vpnservices' && service.fields.admin_state_up === 1,
  );
  if (!off && status === 'ACTIVE') return { status, status_reason: null, status_detail: null } as const;
  const { reason, detail } = off ?? down(fields.initiator === 'response-only' ? 'waiting_for_peer' : 'negotiating');
  return { status: 'DOWN', status_reason: reason, status_detail: detail } as const;
}
