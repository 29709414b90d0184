/** One pass over one router: read Neutron, mend it, and write down what it has. The caller holds the router's lease. */

import { isDeepStrictEqual } from 'node:util';
import { Refused } from '../../../client/http.js';
import { versionOf } from '../../../model/addresses.js';
import { down } from '../../../model/status.js';
import { applyChange } from '../../core/change.js';
import { type Change } from '../../core/context.js';
import type { ServerContext } from '../../core/context.js';
import { connectionsOfRouter, loadEnds } from '../../queries/connections.js';
import { gatewayAddresses } from '../../queries/router-ports.js';
import { findRow, getRow } from '../../resources/collection.js';
import { ROUTERS } from '../../resources/sources.js';
import { followObstacles } from '../../status/obstacles.js';
import { declareDown } from '../../status/status.js';
import { deleteRow, raiseRevision, updateRow } from '../../store/rows.js';
import type { Db } from '../../store/tables.js';
import { tunnelRouting } from '../ovn/provider.js';
import { peersOfRouter, setVpnRoutes } from '../ovn/reconcile.js';
import type { Neutron } from './client.js';
import { copyRouter, type Ground, ownPorts, readGround } from './copies.js';
import { dismantle, ensureGateway, ensureTransit, type Site, survey } from './provision.js';
import { isMarked, type Maker } from './ownership.js';
import { loadPlugs } from './gateway-ports.js';
import { ensureRoutes, routesAsText, unroutedIn } from './routes.js';
import { trackingOf } from './sync-state.js';
import { type Wish, wishOf } from './desired-state.js';

const ROUTER_GONE = down('unscheduled', 'The router has been deleted; delete this connection and its VPN service.');

/** Rejects if anything is left to do. */
export async function converge(
  context: ServerContext,
  neutron: Neutron,
  maker: Maker,
  routerId: string,
): Promise<void> {
  const { wish, tracking, row, localSubnets } = await context.store.read(async (db) => ({
    wish: await wishOf(db, routerId),
    tracking: await trackingOf(db, routerId),
    row: await findRow(db, ROUTERS, routerId),
    localSubnets: await localSubnetsOf(db, routerId),
  }));
  const readAt = context.now();
  const site = await survey(neutron, maker, routerId, [tracking?.gateway_port_id, row?.transit_network_id]);
  const revision = site.router?.revision_number ?? 0;
  if (!site.router || wish.services.length === 0) {
    const ours = (thing: Parameters<typeof isMarked>[1]): boolean => tracking?.claimed === 1 || isMarked(maker, thing);
    await dismantle(site, site.gateways.filter(ours), site.networks.filter(ours));
    return applyChange(context, (change) => noteRemoved(change, site, revision));
  }

  const linkRefusal = await refusalOf(mend(site, wish));
  const plugs = [site.gateways[0] ?? [], site.tunnelEnd ?? []].flat();
  const legacy = wish.services.flatMap((service) => service.subnet_id ?? []);
  const ground = await readGround(neutron, [...site.ports, ...plugs], [...legacy, ...localSubnets]);
  const refusal = linkRefusal ?? (site.tunnelEnd && (await refusalOf(ensureRoutes(site, wish.peers, ground.subnets))));
  await applyChange(context, (change) => noteEquipped(change, site, ground, readAt, refusal));
  if (refusal) throw refusal;
}

/** What Neutron refuses, such as one route too many, must not keep the rest from being used. */
async function refusalOf(work: Promise<void>): Promise<Refused | undefined> {
  try {
    await work;
    return undefined;
  } catch (error) {
    if (error instanceof Refused && error.status < 500) return error;
    throw error;
  }
}

async function mend(site: Site, { host, peers, services }: Wish): Promise<void> {
  await dismantle(site, site.gateways.slice(1), site.networks.slice(1));
  const former = new Set(services.flatMap((each) => [each.external_v4_ip ?? [], each.external_v6_ip ?? []].flat()));
  // As in stock VPNaaS, a router that has never had a host gets nothing.
  if (host || site.gateways.length > 0 || former.size > 0) await ensureGateway(site, host, [...former]);
  if (!site.router || site.gateways.length === 0) return;
  await ensureTransit(
    site,
    site.router,
    host,
    peers.some((cidr) => versionOf(cidr) === 6),
  );
}

async function localSubnetsOf(db: Db, routerId: string): Promise<string[]> {
  const connections = await connectionsOfRouter(db, routerId);
  return connections.flatMap((await loadEnds(db, connections)).localSubnetsOf);
}

async function noteEquipped(
  change: Change,
  site: Site,
  ground: Ground,
  readAt: number,
  refusal: Refused | undefined,
): Promise<void> {
  const { db } = change;
  const whole = !refusal;
  const { router, routerId, tunnelEnd } = site;
  const [gateway] = site.gateways;
  if (!router || !(await raiseRevision(db, 'routers', routerId))) return;
  const before = await linksOf(db, routerId);
  const plugs = gateway && tunnelEnd ? [gateway, tunnelEnd] : [];
  if (plugs.length > 0 || whole) await setPlugs(db, routerId, gateway?.id, tunnelEnd?.id, router.revision_number);
  await copyRouter(change, site.maker, {
    ...ground,
    router,
    readAt,
    ports: [...ownPorts(router, site.ports), ...plugs],
  });
  const external = ground.networks.find(({ id }) => id === (gateway ?? router.external_gateway_info)?.network_id);
  await setPhysicalNetwork(db, routerId, external?.['provider:physical_network']);
  if (site.networks[0]) await updateRow(db, 'routers', routerId, { transit_network_id: site.networks[0].id });

  const ofRouter = db.updateTable('vpnservices').where('router_id', '=', routerId);
  if (plugs.length > 0) {
    await ofRouter.set(gatewayAddresses((await loadPlugs(db, routerId))?.gateway)).execute();
    await ofRouter.set({ status: 'PENDING_CREATE' }).where('status', '=', 'ERROR').execute();
  } else if (whole) await ofRouter.set({ status: 'ERROR' }).execute();
  await noteRoutes(change, site, ground, refusal);
  if (isDeepStrictEqual(before, await linksOf(db, routerId))) await followObstacles(change, routerId);
  else await change.touchRouter(routerId);
}

export async function setPhysicalNetwork(db: Db, routerId: string, name: string | null | undefined): Promise<void> {
  await db
    .updateTable('neutron_routers')
    .set({ physical_network: name ?? null })
    .where('router_id', '=', routerId)
    .execute();
}

/** A connection is ACTIVE only while the router sends it its traffic. */
async function noteRoutes({ db }: Change, site: Site, ground: Ground, refusal: Refused | undefined): Promise<void> {
  const { routerId } = site;
  const peers = await peersOfRouter(db, routerId);
  // An import leaves them unset.
  await setVpnRoutes(db, await getRow(db, ROUTERS, routerId), peers);
  await updateRow(db, 'routers', routerId, {
    routes: routesAsText(site.router?.routes ?? []),
    unrouted: JSON.stringify(unroutedIn(site, peers, ground.subnets)),
  });
  // The status that follows in this transaction says why.
  const tracking = db.updateTable('neutron_routers').where('router_id', '=', routerId);
  await tracking.set({ failure: refusal?.type ?? null }).execute();
}

async function noteRemoved(change: Change, { routerId, router }: Site, revision: number): Promise<void> {
  const { db } = change;
  const tracking = db.updateTable('neutron_routers').where('router_id', '=', routerId);
  if (!(await raiseRevision(db, 'routers', routerId))) return;
  await setPlugs(db, routerId, undefined, undefined, revision);
  const transit = (await findRow(db, ROUTERS, routerId))?.transit_network_id;
  if (transit) await db.deleteFrom('ports').where('network_id', '=', transit).execute();
  await updateRow(db, 'routers', routerId, { transit_network_id: null });
  if ((await wishOf(db, routerId)).services.length === 0) await tracking.set({ claimed: 0 }).execute();
  else if (!router) {
    await change.touchRouter(routerId);
    await tracking.set({ stock_report: null }).execute();
    await declareDown(change, routerId, ROUTER_GONE);
    const ofRouter = db.updateTable('vpnservices').where('router_id', '=', routerId);
    await ofRouter.set({ status: 'ERROR', external_v4_ip: null, external_v6_ip: null }).execute();
  }
}

async function setPlugs(
  db: Db,
  routerId: string,
  gatewayId: string | undefined,
  transitId: string | undefined,
  seen_revision: number,
): Promise<void> {
  const before = await trackingOf(db, routerId);
  for (const id of [before?.gateway_port_id, before?.transit_port_id]) {
    if (id && id !== gatewayId && id !== transitId) await deleteRow(db, 'ports', id);
  }
  const values = { gateway_port_id: gatewayId ?? null, transit_port_id: transitId ?? null, seen_revision };
  await db.updateTable('neutron_routers').set(values).where('router_id', '=', routerId).execute();
}

/** What a host is told of Neutron's side, so that it gets a hint only if that has changed. */
async function linksOf(db: Db, routerId: string): Promise<unknown> {
  const row = await findRow(db, ROUTERS, routerId);
  const seen = (await trackingOf(db, routerId))?.seen_revision !== null;
  const plugs = seen ? await loadPlugs(db, routerId) : undefined;
  return row && plugs && tunnelRouting(db, { row, tunnels: [] }, plugs);
}
