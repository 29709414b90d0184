/** Carries out a plan, in the transaction that made it. */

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
import { deleteRow, inBatches, updateRow } from '../store/rows.js';
import type { Db } from '../store/tables.js';
import { raiseGenerations } from '../vpn/generation.js';
import { LATER_FIELDS } from './fields.js';
import { differingFields, type Item, KINDS, keyOf, needsOf, type StockItem } from './items.js';
import type { Plan } from './merge.js';
import type { Present } from './target.js';
import type { Stock } from './translate.js';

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

export interface Writing {
  readonly db: Db;
  readonly sealer: Sealer;
  readonly now: number;
  readonly stock: Stock;
  readonly present: Present;
}

/** Makes running servers wait, so that what is read next stays true. They claim a router before what is on it. */
export async function claimAll(db: Db): Promise<void> {
  for (const table of KINDS) await sql`update ${sql.table(table)} set revision = revision + 1`.execute(db);
}

export async function writePlan(writing: Writing, { add, update, remove }: Plan): Promise<void> {
  const { db, stock, present } = writing;
  const written = [...add, ...update].sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind));
  const keyId = await factOf(db, 'psk_key_id');
  const routers = new Map(
    [...present.items.values(), ...written].filter(({ kind }) => kind === 'routers').map((item) => [item.id, item]),
  );
  // Before the new connections are there, so that those start at the first generation.
  for (const item of update) await raiseGenerationsFor(writing, item);
  for (const item of written) await writeItem(writing, item, routers, keyId);
  for (const item of written) await recordFeatures(writing, item);
  for (const item of remove) await (item.kind === 'routers' ? disown(db, item.id) : deleteRow(db, item.kind, item.id));

  const updated = new Set(update.filter(({ kind }) => kind !== 'routers').map(keyOf));
  const dependants = [...present.items.values()].filter((item) => needsOf(item).some((ref) => updated.has(keyOf(ref))));
  const routerOf = (item: Item | undefined): string[] => {
    if (item?.kind === 'vpnservices') return [item.fields.router_id];
    if (item?.kind !== 'ipsec_site_connections') return [];
    const key = keyOf({ kind: 'vpnservices', id: item.fields.vpnservice_id });
    return routerOf(stock.items.get(key) ?? present.items.get(key));
  };
  for (const id of new Set([...written, ...remove, ...dependants].flatMap(routerOf))) await readAnew(db, id);
}

/** As in the API, a new name or description is no change that a tunnel must apply. */
async function raiseGenerationsFor({ db, present }: Writing, item: StockItem): Promise<void> {
  const before = present.items.get(keyOf(item));
  if (!before || differingFields(item, before).every((field) => LABELS.includes(field))) return;
  for (const column of REFERRED_TO_BY[item.kind]) await raiseGenerations(db, column, item.id);
}

async function recordFeatures({ db, now, present }: Writing, item: StockItem): Promise<void> {
  const { kind, id, fields } = item;
  if (kind !== 'ikepolicies' && kind !== 'ipsecpolicies' && kind !== 'ipsec_site_connections') return;
  await recordFeatureUse(db, () => now, kind, { id, ...fields }, present.items.get(keyOf(item))?.fields).catch(
    (error) => {
      throw error instanceof ApiError ? new SetupError(`${error.message} Nothing was changed.`) : error;
    },
  );
}

/** A server settles a router that it has not read from Neutron, and then tells its host. */
async function readAnew(db: Db, routerId: string): Promise<void> {
  await db.updateTable('neutron_routers').set({ seen_revision: null }).where('router_id', '=', routerId).execute();
  await markDue(db, routerId);
}

/** `routers` are as they will be afterwards. */
async function writeItem(
  writing: Writing,
  item: StockItem,
  routers: ReadonlyMap<string, Item>,
  keyId: string | undefined,
): Promise<void> {
  const { db, sealer, now, stock, present } = writing;
  const { id } = item;
  const isNew = !present.items.has(keyOf(item));
  const origin = { id, revision: 0, created_at: now };
  switch (item.kind) {
    case 'routers':
      return adopt(writing, item, []);
    case 'ikepolicies':
    case 'ipsecpolicies':
      if (isNew)
        await db
          .insertInto(item.kind)
          .values({ ...origin, ...LATER_FIELDS[item.kind], ...item.fields })
          .execute();
      else await updateRow(db, item.kind, id, item.fields);
      return;
    case 'endpoint_groups': {
      const { endpoints, ...columns } = item.fields;
      if (isNew)
        await db
          .insertInto(item.kind)
          .values({ ...origin, ...LATER_FIELDS[item.kind], ...columns })
          .execute();
      else {
        await updateRow(db, item.kind, id, columns);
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
      if (subnet_id && router?.kind === 'routers') await adopt(writing, router, [subnet_id]);
      const row = { ...item.fields, status: serviceStatusOf(item) };
      if (isNew)
        await db
          .insertInto(item.kind)
          .values({ ...origin, ...LATER_FIELDS[item.kind], ...row })
          .execute();
      else await updateRow(db, item.kind, id, row);
      return;
    }
    case 'ipsec_site_connections': {
      const { psk, ...columns } = item.fields;
      const row = { ...columns, sealed_psk: seal(sealer, SECRETS.psk, id, psk, keyId) };
      if (!isNew) return updateRow(db, item.kind, id, row);
      const state = { ...connectionStateOf(item, stock), status_changed_at: new Date(now).toISOString() };
      // Neutron keeps no ages. The oldest of connections with the same subnets carries them, so let it be one that does.
      const created_at = state.status === 'ACTIVE' ? now - 1 : now;
      await db
        .insertInto(item.kind)
        .values({
          ...origin,
          ...LATER_FIELDS[item.kind],
          created_at,
          ...row,
          ...state,
          generation: 1,
          observed_generation: null,
          awaits_route: 0,
        })
        .execute();
      return recordTransition(db, id, state, state.status_changed_at);
    }
  }
}

function adopt({ db, stock, now }: Writing, { id, fields }: Item<'routers'>, subnetIds: string[]): Promise<void> {
  const gear = {
    gatewayPortId: fields.gateway_port_id,
    transitPortId: fields.transit_port_id,
    transitNetworkId: fields.transit_network_id,
  };
  const projectId = stock.routers.get(id)?.projectId ?? '';
  return adoptRouter(db, { routerId: id, projectId, host: fields.host, ...gear, subnetIds }, now);
}

/** Whatever Neutron still has for the router is no longer for Culvert to remove. */
async function disown(db: Db, routerId: string): Promise<void> {
  await db.updateTable('neutron_routers').set({ claimed: 0 }).where('router_id', '=', routerId).execute();
}

/** In Culvert a service is in ERROR only for want of a gateway. */
function serviceStatusOf({ status, fields }: StockItem<'vpnservices'>): Status {
  if (!fields.external_v4_ip && !fields.external_v6_ip) return 'ERROR';
  return status === 'ACTIVE' || status === 'DOWN' ? status : 'PENDING_CREATE';
}

/** A stock agent reports only changes, so an ACTIVE stands until an agent says otherwise. */
function connectionStateOf({ status, fields }: StockItem<'ipsec_site_connections'>, { items }: Stock) {
  const service = items.get(keyOf({ kind: 'vpnservices', id: fields.vpnservice_id }));
  const off = whyDisabled(
    fields.admin_state_up === 1,
    service?.kind === 'vpnservices' && service.fields.admin_state_up === 1,
  );
  if (!off && status === 'ACTIVE') return { status, status_reason: null, status_detail: null } as const;
  const { reason, detail } = off ?? down(fields.initiator === 'response-only' ? 'waiting_for_peer' : 'negotiating');
  return { status: 'DOWN', status_reason: reason, status_detail: detail } as const;
}
