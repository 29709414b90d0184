/** Finds, with a few requests for the whole cloud, the routers that need a closer look. The leader does it. */
import { uuid } from '../../../model/fields.js';
import { NO_PROJECT, VPN_GATEWAY, VPN_NAMESPACE } from '../../../model/network.js';
import { applyChange } from '../../core/change.js';
import type { ServerContext } from '../../core/context.js';
import { ensureRouter } from './placeholders.js';
import { markDue } from './sync-state.js';
import type { Neutron } from './client.js';
import { dropUnused } from './copies.js';
import { GATEWAY_PORT, isMarked, type Maker, TRANSIT_NETWORK } from './ownership.js';
import { routesAsText } from './routes.js';

export async function findDrift(context: ServerContext, neutron: Neutron, maker: Maker): Promise<void> {
  const { store, now } = context;
  const rows = await store.read((db) =>
    db
      .selectFrom('neutron_routers as n')
      .innerJoin('routers as r', 'r.id', 'n.router_id')
      .innerJoin('placements as p', 'p.router_id', 'n.router_id')
      .select(['r.id', 'r.transit_network_id', 'r.routes', 'p.host', 'n.gateway_port_id', 'n.transit_port_id'])
      .select(['n.claimed', 'n.seen_revision', 'n.failures', 'n.due_at'])
      .execute(),
  );
  // The others are being worked on, or wait to be tried again.
  const busy = new Set(rows.flatMap((row) => (row.failures > 0 || row.due_at <= now() ? row.id : [])));
  const atRest = rows.filter((row) => row.claimed && !busy.has(row.id));
  const routers = await neutron.listByIds(
    'router',
    atRest.map((row) => row.id),
  );
  const ports = await neutron.list('port', { device_owner: [VPN_GATEWAY, VPN_NAMESPACE] });
  const networks = await neutron.list('network', { project_id: maker.projectId });

  const seen = new Map(routers.map((router) => [router.id, router]));
  const hosts = new Map(ports.map((port) => [port.id, port['binding:host_id']]));
  const suspects = new Set<string>();
  for (const { id, routes, seen_revision, gateway_port_id, transit_port_id, host } of atRest) {
    const misplaced = (port: string | null): boolean =>
      port !== null && (!hosts.has(port) || (!!host && hosts.get(port) !== host));
    const router = seen.get(id);
    // An older server kept no copy of the routes, so after an upgrade each router's are planned anew.
    const changed =
      (router?.revision_number ?? 0) !== seen_revision || (router && routesAsText(router.routes) !== routes);
    if (changed || [gateway_port_id, transit_port_id].some(misplaced)) suspects.add(id);
  }

  // A request that we gave up on may take effect at any later time. A transit port goes with its network.
  const inUse = new Set(rows.flatMap((row) => [row.gateway_port_id, row.transit_network_id]));
  for (const thing of [...ports, ...networks]) {
    const prefix = [GATEWAY_PORT, TRANSIT_NETWORK].find((each) => thing.name?.startsWith(each));
    const id = prefix && uuid.safeParse(thing.name?.slice(prefix.length)).data;
    if (id && isMarked(maker, thing) && !inUse.has(thing.id) && !busy.has(id)) suspects.add(id);
  }

  for (const id of suspects) {
    await store.write(async (db) => {
      await ensureRouter(db, id, NO_PROJECT, now());
      await markDue(db, id);
    });
  }
  await applyChange(context, dropUnused);
}
