import { ApiError } from '../../model/errors.js';
import { defineCollection, getVisible } from '../collection.js';
import { gatewayAddresses, loadRouterPorts, requireAttached } from '../network/router-ports.js';
import { ROUTERS, SERVICES } from '../sources.js';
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
    const gateway = gatewayAddresses(ports.gateway);
    if (!gateway.external_v4_ip && !gateway.external_v6_ip) {
      throw new ApiError('RouterIsNotExternal', `Router ${router.id} has no gateway address on an external network.`);
    }
    if (input.subnet_id) requireAttached(ports, input.subnet_id);
    await request.db
      .insertInto('vpnservices')
      .values({ ...origin, ...input, ...gateway, admin_state_up: bit(input.admin_state_up), status: 'PENDING_CREATE' })
      .execute();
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
