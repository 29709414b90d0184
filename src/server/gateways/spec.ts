import { requiredFeatures } from '../../contract/features.js';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { peerOf, phasesOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import { engineOfFlavor } from '../../model/engines.js';
import { groupBy } from '../../runtime/group-by.js';
import { memoize } from '../../runtime/memoize.js';
import type { Sealer } from '../../runtime/sealer.js';
import { connectionsOfRouter, loadEnds } from '../queries/connections.js';
import { findRow, getRow } from '../resources/collection.js';
import { IKE_POLICIES, IPSEC_POLICIES, SUBNETS } from '../resources/sources.js';
import type { Db } from '../store/tables.js';

/** The part of a gateway's spec that follows from its router's services and connections. */
export type Tunnels = Pick<GatewaySpec, 'engine' | 'protected_prefixes' | 'tunnels'>;

/** Builds the tunnels of a router, or just that of the connection `only`. */
export async function loadTunnels(db: Db, sealer: Sealer, routerId: string, only?: string): Promise<Tunnels> {
  const services = await db
    .selectFrom('vpnservices')
    .selectAll()
    .where('router_id', '=', routerId)
    .orderBy('created_at')
    .orderBy('id')
    .execute();
  const connections = (await connectionsOfRouter(db, routerId)).filter(({ id }) => !only || id === only);
  const { localSubnetsOf, peersOf } = await loadEnds(db, connections);
  const ikePolicy = memoize((id) => getRow(db, IKE_POLICIES, id));
  const ipsecPolicy = memoize((id) => getRow(db, IPSEC_POLICIES, id));
  // Not by the router's ports: beside Neutron a subnet can be detached, and that must not stop the other tunnels.
  const cidrOf = memoize(async (id) => (await findRow(db, SUBNETS, id))?.cidr);
  const byService = groupBy(connections, (row) => row.vpnservice_id);

  const tunnels: TunnelSpec[] = [];
  for (const service of services) {
    const { external_v4_ip, external_v6_ip } = service;
    for (const row of byService.get(service.id) ?? []) {
      const subnetIds = service.subnet_id ? [service.subnet_id] : localSubnetsOf(row);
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
        authentication: { type: 'psk', psk: sealer.unseal(row.id, row.sealed_psk) },
        traffic: { type: 'policy', local_cidrs, peer_cidrs: peersOf(row) },
        initiator: row.initiator,
        mtu: row.mtu,
        dpd: { action: row.dpd_action, interval: row.dpd_interval, timeout: row.dpd_timeout },
        ...phasesOf({ ikepolicy, ipsecpolicy }),
      });
    }
  }
  return {
    engine: engineOfFlavor(tunnels.length > 0 ? services[0]?.flavor_id : null),
    protected_prefixes: [...new Set(connections.flatMap(peersOf))],
    tunnels,
  };
}
