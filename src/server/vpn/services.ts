import { engineOfFlavor } from '../../model/engines.js';
import { ApiError } from '../../model/errors.js';
import { moveToCapableHost, place } from '../gateways/scheduler.js';
import { checkNotTransit } from '../network/networks.js';
import { loadRouterPorts, requireAttached } from '../queries/router-ports.js';
import { defineCollection, getRow, getVisible } from '../resources/collection.js';
import { NETWORKS, ROUTERS, SERVICES, SUBNETS } from '../resources/sources.js';
import { updateRow } from '../store/rows.js';
import { bit, type Db } from '../store/tables.js';
import { raiseGenerations } from './generation.js';
import { checkAddressRequest, checkMayRequest } from './requested-addresses.js';

export const services = defineCollection({
  ...SERVICES,
  selfContained: true,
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
  async beforeCreate(context, caller, input) {
    checkMayRequest(context, caller, input);
    await context.core.fetchRouterAs(context, caller, input.router_id);
  },
  async create(request, input, base) {
    const engine = engineOfFlavor(input.flavor_id);
    if (input.flavor_id && !(engine && request.context.settings.engines.includes(engine))) {
      throw new ApiError('FlavorNotFound', `Flavor ${input.flavor_id} does not exist.`);
    }
    const router = await getVisible(request, ROUTERS, input.router_id);
    await request.touchRouter(router.id);
    await checkOneFlavor(request.db, router.id, input.flavor_id);
    const ports = await loadRouterPorts(request.db, router.id);
    if (!ports.gateway?.addresses.length) {
      throw new ApiError('RouterIsNotExternal', `Router ${router.id} has no gateway address on an external network.`);
    }
    if (input.subnet_id) {
      const subnet = await getRow(request.db, SUBNETS, requireAttached(ports, input.subnet_id).subnet_id);
      checkNotTransit(await getRow(request.db, NETWORKS, subnet.network_id));
    }
    await checkAddressRequest(request.db, router.id, ports.gateway.network_id, input);
    const requested = { requested_v4_ip: input.external_v4_ip, requested_v6_ip: input.external_v6_ip };
    // The provider fills in the addresses when the router is reconciled.
    const initial = { external_v4_ip: null, external_v6_ip: null, status: 'PENDING_CREATE' } as const;
    await request.db
      .insertInto('vpnservices')
      .values({ ...base, ...input, ...requested, ...initial, admin_state_up: bit(input.admin_state_up) })
      .execute();
    if (request.context.provider.hosts === 'every router' || (await place(request, router.id))) {
      if (engine) await moveToCapableHost(request, router.id);
      return;
    }
    const noAgent = `No VPN agent is alive, enabled and on the external network of router ${router.id}.`;
    // Without a host the gateway gets no port, so nothing would hold the address for the service.
    if (input.external_v4_ip || input.external_v6_ip) {
      throw new ApiError('RouterReschedulingFailed', `${noAgent} Ask for the address again when one is.`);
    }
    await updateRow(request.db, 'vpnservices', base.id, { status: 'ERROR' });
    request.afterCommit(() => {
      throw new ApiError('RouterReschedulingFailed', `${noAgent} VPN service ${base.id} is in ERROR until one is.`);
    });
  },
  afterCreate: (context, id, { router_id }, remove) => context.core.confirmService(context, id, router_id, remove),
  async update(request, row, input) {
    await request.touchRouter(row.router_id);
    await updateRow(request.db, 'vpnservices', row.id, { ...input, admin_state_up: bit(input.admin_state_up) });
    const switched = input.admin_state_up !== undefined && bit(input.admin_state_up) !== row.admin_state_up;
    if (switched) await raiseGenerations(request.db, 'vpnservice_id', row.id);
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

/** A router has one IKE daemon. */
async function checkOneFlavor(db: Db, routerId: string, flavorId: string | null): Promise<void> {
  const other = await db
    .selectFrom('vpnservices')
    .select('flavor_id')
    .where('router_id', '=', routerId)
    .limit(1)
    .executeTakeFirst();
  if (!other || other.flavor_id === flavorId) return;
  const theirs = other.flavor_id ? `flavor_id ${other.flavor_id}` : 'no flavor_id';
  throw new ApiError(
    'RouterInUse',
    `The VPN services of router ${routerId} have ${theirs}, and a new one must have the same.`,
  );
}
