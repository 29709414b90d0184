/** Carries out a plan, in the transaction that made it. */

import { sql } from 'kysely';
import { z } from 'zod';
import { down, type Status, whyDisabled } from '../../model/status.js';
import type { Sealer } from '../../runtime/sealer.js';
import { adoptRouter } from '../providers/neutron/adoption.js';
import { markDue } from '../providers/neutron/sync-state.js';
import { recordTransition } from '../status/history.js';
import { factOf } from '../store/facts.js';
import { deleteRow, inBatches, updateRow } from '../store/rows.js';
import type { Db } from '../store/tables.js';
import { type Item, KINDS, keyOf, needsOf, type StockItem } from './items.js';
import type { Plan } from './merge.js';
import type { Present } from './present.js';
import type { Stock } from './translate.js';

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
  for (const item of written) await writeItem(writing, item, routers, keyId);
  for (const item of remove) await (item.kind === 'routers' ? disown(db, item.id) : deleteRow(db, item.kind, item.id));

  const groups = new Set(update.filter(({ kind }) => kind === 'endpoint_groups').map(keyOf));
  const throughGroups = [...present.items.values()].filter((item) =>
    needsOf(item)
      .map(keyOf)
      .some((key) => groups.has(key)),
  );
  const routerOf = (item: Item | undefined): string[] => {
    if (item?.kind === 'vpnservices') return [item.fields.router_id];
    if (item?.kind !== 'ipsec_site_connections') return [];
    const key = keyOf({ kind: 'vpnservices', id: item.fields.vpnservice_id });
    return routerOf(stock.items.get(key) ?? present.items.get(key));
  };
  for (const id of new Set([...written, ...remove, ...throughGroups].flatMap(routerOf))) await readAnew(db, id);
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
          .values({ ...origin, ...item.fields })
          .execute();
      else await updateRow(db, item.kind, id, item.fields);
      return;
    case 'endpoint_groups': {
      const { endpoints, ...columns } = item.fields;
      if (isNew)
        await db
          .insertInto(item.kind)
          .values({ ...origin, ...columns })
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
          .values({ ...origin, ...row })
          .execute();
      else await updateRow(db, item.kind, id, row);
      return;
    }
    case 'ipsec_site_connections': {
      const { psk, ...columns } = item.fields;
      const row = { ...columns, sealed_psk: sealer.seal(id, psk, keyId) };
      if (!isNew) return updateRow(db, item.kind, id, row);
      const state = { ...connectionStateOf(item, stock), status_changed_at: new Date(now).toISOString() };
      // Neutron keeps no ages. The oldest of connections with the same subnets carries them, so let it be one that does.
      const created_at = state.status === 'ACTIVE' ? now - 1 : now;
      await db
        .insertInto(item.kind)
        .values({ ...origin, created_at, ...row, ...state, generation: 1, observed_generation: null, awaits_route: 0 })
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
