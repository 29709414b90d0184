import { requireAdmin } from '../../model/caller.js';
import { ApiError } from '../../model/errors.js';
import { type GatewayRequest, NO_PROJECT, ROUTER_GATEWAY } from '../../model/network.js';
import { type AddressedPort, gatewayAddresses, loadRouterPorts } from '../queries/router-ports.js';
import { lockVisible, type Request } from '../resources/collection.js';
import { NETWORKS } from '../resources/sources.js';
import { updateRow } from '../store/rows.js';
import { bit, type Row } from '../store/tables.js';
import { assignAddresses, createPort, deletePort } from './ipam.js';
import { checkSubnetsDistinct } from './router-interfaces.js';
import { checkKeepsHosts } from './vlan-hosts.js';

/**
 * Sets, moves or, with null, clears the router's external gateway. On the same network it keeps its port and addresses.
 */
export async function setGateway(
  request: Request,
  router: Row<'routers'>,
  wanted: GatewayRequest | null,
): Promise<void> {
  const { db } = request;
  const { gateway } = await loadRouterPorts(db, router.id);
  const kept = gateway?.network_id === wanted?.network_id ? gateway : undefined;
  if (gateway && !kept) await deletePort(request, gateway.id);
  if (wanted) await attachExternalNetwork(request, router, wanted, kept);
  const enable_snat = bit(wanted?.enable_snat) ?? (kept ? router.enable_snat : 1);
  if (wanted?.enable_snat !== undefined && enable_snat !== router.enable_snat) {
    requireAdmin(request.caller, 'change enable_snat');
  }
  await updateRow(db, 'routers', router.id, { enable_snat });

  checkSubnetsDistinct(await loadRouterPorts(db, router.id));
}

async function attachExternalNetwork(
  request: Request,
  router: Row<'routers'>,
  { network_id, external_fixed_ips }: GatewayRequest,
  kept: AddressedPort | undefined,
): Promise<void> {
  const network = await lockVisible(request, NETWORKS, network_id);
  if (!network.router_external) throw new ApiError('BadRequest', `Network ${network_id} is not an external network.`);
  const chosen = external_fixed_ips?.length ? external_fixed_ips : undefined;
  if (chosen?.some(({ ip_address }) => ip_address && !kept?.addresses.some((held) => held.ip_address === ip_address))) {
    requireAdmin(request.caller, 'choose an ip_address in external_fixed_ips');
  }
  // Otherwise one tenant could take a shared network's whole pool.
  const subnetIds = (chosen ?? []).flatMap(({ subnet_id, ip_address }) => subnet_id ?? ip_address ?? []);
  if (new Set(subnetIds).size < subnetIds.length && subnetIds.length > (kept?.addresses.length ?? 0)) {
    requireAdmin(request.caller, 'give a gateway several addresses of one subnet');
  }
  if (kept) {
    // Unless told otherwise, a gateway with several addresses of one family keeps them all.
    const { external_v4_ip, external_v6_ip } = gatewayAddresses(kept);
    const onePerFamily = kept.addresses.length === [external_v4_ip, external_v6_ip].filter(Boolean).length;
    if (chosen || onePerFamily) await assignAddresses(request, kept, chosen);
    return;
  }
  // The port has no project, so that the router's owner cannot change it as a port.
  await createPort(
    request,
    { project_id: NO_PROJECT, network_id, device_id: router.id, device_owner: ROUTER_GATEWAY, status: 'ACTIVE' },
    chosen,
  );
  await checkKeepsHosts(request, router.id);
}
