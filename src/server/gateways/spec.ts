/** Builds what an agent fetches, field by field, from the rows. `contract/gateway-spec.ts` defines it. */
import { requiredFeatures } from '../../contract/features.js';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { SPEC_VERSION } from '../../contract/gateway-spec.js';
import { peerOf, phasesOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import { engineOfFlavor } from '../../model/engines.js';
import { groupBy } from '../../runtime/group-by.js';
import { memoize } from '../../runtime/memoize.js';
import type { Sealer } from '../../runtime/sealer.js';
import type { ServerContext } from '../core/context.js';
import { connectionsOfRouter, loadSelectors } from '../queries/connections.js';
import type { GatewayId } from '../queries/gateways.js';
import { gatewayIndexOfConnection, loadGatewayOnHost } from '../queries/gateways.js';
import { loadProtectedPrefixes } from '../queries/protected-prefixes.js';
import { loadRouterPorts } from '../queries/router-ports.js';
import { findRow, getRow } from '../resources/collection.js';
import { IKE_POLICIES, IPSEC_POLICIES, ROUTERS, SUBNETS } from '../resources/sources.js';
import { SECRETS, unseal } from '../secrets/columns.js';
import type { Db } from '../store/tables.js';

/** The part of a gateway's spec that follows from its router's services and connections. */
export type Tunnels = Pick<GatewaySpec, 'engine' | 'protected_prefixes' | 'tunnels'>;

/** The spec of the router's gateway on `host`. Null if the host is to run nothing for the router. */
export async function loadGatewaySpec(
  context: ServerContext,
  db: Db,
  routerId: string,
  host: string,
): Promise<GatewaySpec | null> {
  const hosted = await loadGatewayOnHost(db, routerId, host);
  if (!hosted) return null;
  const { gateway, slot } = hosted;
  const routerPorts = await loadRouterPorts(db, routerId);
  const vpn = await loadTunnels(db, context.sealer, gateway);
  const routing = await context.provider.routing(context, db, {
    router: await getRow(db, ROUTERS, routerId),
    routerPorts,
    index: gateway.index,
    slot: gateway.slots.indexOf(slot),
    tunnels: vpn.tunnels,
  });
  return (
    routing && {
      spec_version: SPEC_VERSION,
      cloud_id: context.cloudId,
      router_id: routerId,
      index: gateway.index,
      revision: slot.revision,
      epoch: slot.epoch,
      placed_at: slot.moved_at,
      report_sequence: slot.report_sequence,
      routing,
      ...vpn,
      unsupported: [],
    }
  );
}

/** Builds the tunnels of a gateway. With `only`, the result is as if the router had just that connection. */
export async function loadTunnels(
  db: Db,
  sealer: Sealer,
  { routerId, index }: GatewayId,
  only?: string,
): Promise<Tunnels> {
  const services = await db
    .selectFrom('vpnservices')
    .selectAll()
    .where('router_id', '=', routerId)
    .orderBy('created_at')
    .orderBy('id')
    .execute();
  const connections = (await connectionsOfRouter(db, routerId)).filter(({ id }) => !only || id === only);
  const selectors = await loadSelectors(db, connections);
  const ikePolicy = memoize((id) => getRow(db, IKE_POLICIES, id));
  const ipsecPolicy = memoize((id) => getRow(db, IPSEC_POLICIES, id));
  // This reads the subnet, not the router's ports. Neutron can detach one, and that must not stop the other tunnels.
  const cidrOf = memoize(async (id) => (await findRow(db, SUBNETS, id))?.cidr);
  const byService = groupBy(
    connections.filter((row) => gatewayIndexOfConnection(row) === index),
    (row) => row.vpnservice_id,
  );

  const tunnels: TunnelSpec[] = [];
  for (const service of services) {
    const { external_v4_ip, external_v6_ip } = service;
    for (const row of byService.get(service.id) ?? []) {
      const subnetIds = service.subnet_id ? [service.subnet_id] : selectors.localSubnetsOf(row);
      const local_cidrs: string[] = [];
      for (const id of subnetIds) local_cidrs.push(...[(await cidrOf(id)) || []].flat());
      if (local_cidrs.length === 0) continue;
      const [ikepolicy, ipsecpolicy] = [await ikePolicy(row.ikepolicy_id), await ipsecPolicy(row.ipsecpolicy_id)];
      tunnels.push({
        id: row.id,
        service_id: service.id,
        generation: row.generation,
        requires: requiredFeatures(row, ikepolicy, ipsecpolicy),
        admin_state_up: row.admin_state_up === 1,
        service_admin_state_up: service.admin_state_up === 1,
        local: { external_v4_ip, external_v6_ip, id: row.local_id },
        peer: peerOf(row.peer_address, row.peer_id),
        authentication: { type: 'psk', psk: unseal(sealer, SECRETS.psk, row.id, row.sealed_psk) },
        traffic: { type: 'policy', local_cidrs, peer_cidrs: selectors.peersOf(row) },
        initiator: row.initiator,
        mtu: row.mtu,
        dpd: { action: row.dpd_action, interval: row.dpd_interval, timeout: row.dpd_timeout },
        ...phasesOf({ ikepolicy, ipsecpolicy }),
      });
    }
  }
  return {
    engine: engineOfFlavor(tunnels.length > 0 ? services[0]?.flavor_id : null),
    protected_prefixes: await loadProtectedPrefixes(db, routerId, selectors),
    tunnels,
  };
}
