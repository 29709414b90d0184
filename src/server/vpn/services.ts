import { ApiError } from '../../model/errors.js';
import { defineCollection, getRow, getVisible } from '../collection.js';
import { checkNotTransit } from '../network/networks.js';
import { loadRouterPorts, requireAttached } from '../network/router-ports.js';
import { place } from '../scheduling/scheduler.js';
import { NETWORKS, ROUTERS, SERVICES, SUBNETS } from '../sources.js';
import { updateRow } from '../store/rows.js';
import { bit } from '../store/tables.js';

export const services = defineCollection({
  ...SERVICES,
  presenter: async () => (row) => ({
    name: row.name,
    description: row.description,
    router_id: row.router_id,
    subnet_id: row.subnet_id,
    flavor_id: row.flavor_id,
    admin_state_up: row.admin_state_up === 1,
    external_v4_ip: row.external_v4_ip,
    external_v6_ip: row.external_v6_ip,
    status: row.status,
  }),
  async create(request, input, origin) {
    if (input.flavor_id) throw new ApiError('FlavorNotFound', `Flavor ${input.flavor_id} does not exist.`);
    const router = await getVisible(request, ROUTERS, input.router_id);
    await request.touchRouter(router.id);
    const ports = await loadRouterPorts(request.db, router.id);
    if (!ports.gateway?.addresses.length) {
      throw new ApiError('RouterIsNotExternal', `Router ${router.id} has no gateway address on an external network.`);
    }
    if (input.subnet_id) {
      const subnet = await getRow(request.db, SUBNETS, requireAttached(ports, input.subnet_id).subnet_id);
      checkNotTransit(await getRow(request.db, NETWORKS, subnet.network_id));
    }
    const placed = request.cloud.provider.hosts === 'every router' || (await place(request, router.id));
    // The provider gives the addresses as the change settles.
    const unsettled = {
      external_v4_ip: null,
      external_v6_ip: null,
      status: placed ? 'PENDING_CREATE' : 'ERROR',
    } as const;
    await request.db
      .insertInto('vpnservices')
      .values({ ...origin, ...input, ...unsettled, admin_state_up: bit(input.admin_state_up) })
      .execute();
    if (placed) return;
    request.afterCommit(() => {
      throw new ApiError(
        'RouterReschedulingFailed',
        `No VPN agent is alive, enabled and on the external network of router ${router.id}. VPN service ${origin.id} is in ERROR until one is.`,
      );
    });
  },
  async update(request, row, input) {
    await request.touchRouter(row.router_id);
    await updateRow(request.db, 'vpnservices', row.id, { ...input, admin_state_up: bit(input.admin_state_up) });
  },
  async release(request, row) {
    await request.touchRouter(row.router_id);
    const user = await request.db
      .selectFrom('ipsec_site_connections')
      .select('id')
      .where('vpnservice_id', '=', row.id)
      .limit(1)
      .executeTakeFirst();
    if (user) throw new ApiError('VPNServiceInUse', `VPN service ${row.id} still has connection ${user.id}.`);
  },
});
