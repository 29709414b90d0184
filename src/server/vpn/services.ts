import { z } from 'zod';
import { engineOfFlavor } from '../../model/engines.js';
import { ApiError } from '../../model/errors.js';
import { type GatewayView, gatewayStatus } from '../../model/gateways.js';
import { recordFeatureUse } from '../cluster/feature-uses.js';
import { moveToCapableHost, place } from '../gateways/scheduler.js';
import { addTwin } from '../gateways/twins.js';
import { checkNotTransit } from '../network/networks.js';
import { anyConnection } from '../queries/connections.js';
import { loadRouterPorts, requireAttached } from '../queries/router-ports.js';
import { addressesOfGateway } from '../queries/services.js';
import { defineCollection, getRow, getVisible, type Request } from '../resources/collection.js';
import { NETWORKS, ROUTERS, SERVICES, SUBNETS } from '../resources/sources.js';
import { insertRows, updateRow } from '../store/rows.js';
import { bit, type Db, type Row } from '../store/tables.js';
import { raiseGenerations } from './generation.js';
import { checkAddressRequest, checkMayRequest } from './requested-addresses.js';

type Service = Row<'vpnservices'>;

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
    gateway_count: row.gateway_count,
    gateways: gatewaysOf(row),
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
    const initial = { external_v4_ip: null, external_v6_ip: null, ...NO_TWIN, status: 'PENDING_CREATE' } as const;
    const row = { ...base, ...input, ...requested, ...initial, admin_state_up: bit(input.admin_state_up) };
    if (row.gateway_count > 1) await addTwin(request, router.id);
    await insertRows(request.db, 'vpnservices', [row]);
    await recordFeatureUse(request.db, request.context.now, 'vpnservices', row);
    if (request.context.provider.hosts === 'every router' || (await place(request, router.id))) {
      if (engine) await moveToCapableHost(request, router.id);
      return;
    }
    const able = row.gateway_count > 1 ? ', able to run one of two gateways' : '';
    const noAgent = `No VPN agent is alive, enabled${able} and on the external network of router ${router.id}.`;
    // Without a host the gateway gets no port, so nothing would hold the address for the service.
    if (input.external_v4_ip || input.external_v6_ip) {
      throw new ApiError('RouterReschedulingFailed', `${noAgent} Ask for the address again when one is.`);
    }
    await updateRow(request.db, 'vpnservices', base.id, { status: 'ERROR' });
    request.afterCommit(() => {
      throw new ApiError('RouterReschedulingFailed', `${noAgent} VPN service ${base.id} is in ERROR until one is.`);
    });
  },
  async afterCreate(context, id, { router_id }, remove) {
    const row = await context.core.confirmService(context, id, router_id, remove);
    return row && { ...addressesOfGateway(row, 0), status: row.status, gateways: gatewaysOf(row) };
  },
  async update(request, row, input) {
    await request.touchRouter(row.router_id);
    await updateRow(request.db, 'vpnservices', row.id, { ...input, admin_state_up: bit(input.admin_state_up) });
    if (input.gateway_count !== undefined) await changeGatewayCount(request, row, input.gateway_count);
    const switched = input.admin_state_up !== undefined && bit(input.admin_state_up) !== row.admin_state_up;
    if (switched) await raiseGenerations(request.db, 'vpnservice_id', row.id);
  },
  async release(request, row) {
    await request.touchRouter(row.router_id);
    const user = await anyConnection(request.db, 'vpnservice_id', row.id);
    if (user) throw new ApiError('VPNServiceInUse', `VPN service ${row.id} still has connection ${user.id}.`);
  },
});

const NO_ADDRESS =
  'It has no address yet. If this lasts, the external network is full or a quota is used up; tell the operator.';

const NO_TWIN = { twin_v4_ip: null, twin_v6_ip: null, status_of_gateways: null } as const;

async function changeGatewayCount(request: Request, before: Service, gateway_count: number): Promise<void> {
  const { context, db } = request;
  const after = { ...before, gateway_count };
  if (gateway_count > 1) {
    await addTwin(request, before.router_id);
    await place(request, before.router_id);
  } else {
    const ofService = db.selectFrom('ipsec_site_connections').select('id').where('vpnservice_id', '=', before.id);
    const user = await ofService.where('gateway_index', '>', 0).limit(1).executeTakeFirst();
    if (user)
      throw new ApiError(
        'VPNServiceInUse',
        `The second gateway of VPN service ${before.id} has connection ${user.id}.`,
      );
    await updateRow(db, 'vpnservices', before.id, NO_TWIN);
  }
  await recordFeatureUse(db, context.now, 'vpnservices', after, before);
}

/** A service's only gateway has the status of the service. */
function gatewaysOf(row: Service): GatewayView[] {
  const statuses = row.status_of_gateways ? z.array(gatewayStatus).parse(JSON.parse(row.status_of_gateways)) : [];
  return Array.from({ length: row.gateway_count }, (_, index) => {
    const addresses = addressesOfGateway(row, index);
    const status = statuses[index] ?? { status: row.status, status_detail: null, role: null };
    const waits = index > 0 && status.status === 'PENDING_CREATE' && !Object.values(addresses).some(Boolean);
    return { index, ...addresses, ...status, ...(waits && { status_detail: NO_ADDRESS }) };
  });
}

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
