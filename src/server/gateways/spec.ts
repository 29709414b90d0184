/** Builds what an agent fetches, field by field, from the rows. `contract/gateway-spec.ts` defines it. */
import { requiredFeatures } from '../../contract/features.js';
import type { GatewaySpec, Names } from '../../contract/gateway-spec.js';
import { SPEC_VERSION } from '../../contract/gateway-spec.js';
import {
  bgpOf,
  type CertificateSpec,
  type InsideSpec,
  isEnabled,
  peerOf,
  phasesOf,
  type TunnelSpec,
} from '../../contract/tunnel-spec.js';
import type { TwinConnection } from '../../contract/twin-spec.js';
import { effectiveLimit } from '../../model/bandwidth.js';
import { engineOfFlavor } from '../../model/engines.js';
import { shownCidrs } from '../../model/nat.js';
import { groupBy } from '../../runtime/group-by.js';
import { memoize } from '../../runtime/memoize.js';
import type { Sealer } from '../../runtime/sealer.js';
import type { SpecContext } from '../core/context.js';
import { connectionsOfRouter, loadSelectors, natOf } from '../queries/connections.js';
import type { GatewayId } from '../queries/gateways.js';
import { loadGatewayOnHost, routesToSharedAddress } from '../queries/gateways.js';
import { policiesOfRows } from '../queries/policies.js';
import { loadProtectedPrefixes } from '../queries/protected-prefixes.js';
import { loadRouterPorts } from '../queries/router-ports.js';
import { addressesOfGateway, servicesOfRouter } from '../queries/services.js';
import { findRow, getRow } from '../resources/collection.js';
import { CERTIFICATES, IKE_POLICIES, IPSEC_POLICIES, ROUTERS, SUBNETS } from '../resources/sources.js';
import { SECRETS, unseal } from '../secrets/columns.js';
import { splitList } from '../store/lists.js';
import type { Db, Row } from '../store/tables.js';

/** The part of a gateway's spec that follows from its router's services and connections. */
export type Tunnels = Pick<GatewaySpec, 'engine' | 'protected_prefixes' | 'tunnels'> & {
  readonly connectionNames: Names['connections'];
};

/** The spec of the router's gateway on `host`. Null if the host is to run nothing for the router. */
export async function loadGatewaySpec(
  context: SpecContext,
  db: Db,
  routerId: string,
  host: string,
): Promise<GatewaySpec | null> {
  const hosted = await loadGatewayOnHost(db, routerId, host);
  if (!hosted) return null;
  const { gateway, slot, other } = hosted;
  const routerPorts = await loadRouterPorts(db, routerId);
  const { connectionNames, ...vpn } = await loadTunnels(db, context.sealer, gateway);
  const routing = await context.provider.routing(context, db, {
    router: await getRow(db, ROUTERS, routerId),
    routerPorts,
    index: gateway.index,
    slot: gateway.slots.indexOf(slot),
    tunnels: vpn.tunnels,
    hasTwin: other !== undefined && vpn.protected_prefixes.length > 0,
  });
  const twin = other &&
    routing?.twin && {
      connections: sharedWithTwin((await loadTunnels(db, context.sealer, other)).tunnels),
      draining: slot.draining_since !== null,
      routes_shared: routesToSharedAddress([gateway, other]),
    };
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
      ...(twin && { twin }),
      names: { router: { name: slot.router_name, project_id: slot.router_project_id }, connections: connectionNames },
      unsupported: [],
    }
  );
}

function sharedWithTwin(tunnels: readonly TunnelSpec[]): TwinConnection[] {
  return tunnels.filter(isEnabled).map((tunnel) => {
    const { local_cidrs, peer_cidrs, local_nat, peer_nat } = tunnel.traffic;
    const { id, priority } = tunnel;
    return { id, local_cidrs, peer_cidrs, local_nat, peer_nat, priority, bgp: bgpOf(tunnel) !== undefined };
  });
}

/** Builds the tunnels of a gateway. With `only`, the result is as if the router had just that connection. */
export async function loadTunnels(
  db: Db,
  sealer: Sealer,
  { routerId, index }: GatewayId,
  only?: string,
): Promise<Tunnels> {
  const services = await servicesOfRouter(db, routerId);
  const connections = (await connectionsOfRouter(db, routerId)).filter(({ id }) => !only || id === only);
  const selectors = await loadSelectors(db, connections);
  const ikePolicy = memoize((id) => getRow(db, IKE_POLICIES, id));
  const ipsecPolicy = memoize((id) => getRow(db, IPSEC_POLICIES, id));
  const certificate = memoize((id) => getRow(db, CERTIFICATES, id));
  // This reads the subnet, not the router's ports. Neutron can detach one, and that must not stop the other tunnels.
  const cidrOf = memoize(async (id) => (await findRow(db, SUBNETS, id))?.cidr);
  const byService = groupBy(
    connections.filter((row) => row.gateway_index === index),
    (row) => row.vpnservice_id,
  );

  const tunnels: TunnelSpec[] = [];
  const connectionNames: Names['connections'] = {};
  for (const service of services) {
    for (const row of byService.get(service.id) ?? []) {
      const subnetIds = service.subnet_id ? [service.subnet_id] : selectors.localSubnetsOf(row);
      const subnets: string[] = [];
      for (const id of subnetIds) subnets.push(...[(await cidrOf(id)) || []].flat());
      const localCidrs = [...new Set([...subnets, ...splitList(row.extra_local_cidrs)])];
      if (localCidrs.length === 0) continue;
      const [ikepolicy, ipsecpolicy] = [await ikePolicy(row.ikepolicy_id), await ipsecPolicy(row.ipsecpolicy_id)];
      const limit = effectiveLimit(row);
      connectionNames[row.id] = { name: row.name, project_id: row.project_id };
      tunnels.push({
        id: row.id,
        service_id: service.id,
        generation: row.generation,
        requires: requiredFeatures(row, ikepolicy, ipsecpolicy),
        admin_state_up: row.admin_state_up === 1,
        service_admin_state_up: service.admin_state_up === 1,
        local: { ...addressesOfGateway(service, index), id: row.local_id },
        peer: peerOf(row.peer_address, row.peer_id),
        authentication: row.certificate_id
          ? byCertificate(sealer, row, await certificate(row.certificate_id))
          : byKey(sealer, row),
        ...ppkOf(sealer, row),
        traffic: trafficOf(sealer, row, localCidrs, selectors.realPeersOf(row)),
        ...(row.priority !== null && { priority: row.priority }),
        ...(limit !== undefined && { bandwidth_limit_mbps: limit }),
        ...(row.device_number !== null && { device: row.device_number }),
        initiator: row.initiator,
        mtu: row.mtu,
        dpd: { action: row.dpd_action, interval: row.dpd_interval, timeout: row.dpd_timeout },
        ...phasesOf(policiesOfRows({ ikepolicy, ipsecpolicy })),
      });
    }
  }
  return {
    engine: engineOfFlavor(tunnels.length > 0 ? services[0]?.flavor_id : null),
    protected_prefixes: await loadProtectedPrefixes(db, routerId, selectors),
    tunnels,
    connectionNames,
  };
}

type Connection = Row<'ipsec_site_connections'>;

function byCertificate(
  sealer: Sealer,
  { peer_ca, peer_crl }: Connection,
  { id, sealed_private_key, chain }: Row<'certificates'>,
): CertificateSpec {
  const private_key = unseal(sealer, SECRETS.privateKey, id, sealed_private_key);
  return { type: 'certificate', private_key, chain, peer_ca: peer_ca ?? '', peer_crl };
}

function ppkOf(sealer: Sealer, { id, ppk_id, sealed_ppk }: Connection): Pick<TunnelSpec, 'ppk'> {
  return ppk_id && sealed_ppk ? { ppk: { id: ppk_id, key: unseal(sealer, SECRETS.ppk, id, sealed_ppk) } } : {};
}

function byKey(sealer: Sealer, { id, sealed_psk, sealed_next_psk }: Connection): TunnelSpec['authentication'] {
  return {
    type: 'psk',
    psk: unseal(sealer, SECRETS.psk, id, sealed_psk),
    ...(sealed_next_psk !== null && { next_psk: unseal(sealer, SECRETS.nextPsk, id, sealed_next_psk) }),
  };
}

/** Both lists of CIDRs are the real ones. */
function trafficOf(
  sealer: Sealer,
  row: Connection,
  local: readonly string[],
  peer_cidrs: string[],
): TunnelSpec['traffic'] {
  const [local_nat, peer_nat] = [natOf(row.local_nat).filter(({ real }) => local.includes(real)), natOf(row.peer_nat)];
  const cidrs = {
    local_cidrs: shownCidrs(local, local_nat),
    peer_cidrs,
    ...(local_nat.length > 0 && { local_nat }),
    ...(peer_nat.length > 0 && { peer_nat }),
  };
  if (row.tunnel_type === 'policy') return { type: 'policy', ...cidrs };
  const inside = insideOfRow(sealer, row);
  return { type: 'route', ...cidrs, ...(inside && { inside }) };
}

function insideOfRow(sealer: Sealer, row: Connection): InsideSpec | undefined {
  const { id, local_inside_address: local, peer_inside_address: peer, peer_asn, sealed_bgp_password: sealed } = row;
  if (local === null || peer === null) return undefined;
  if (peer_asn === null) return { local, peer };
  const password = sealed !== null && { password: unseal(sealer, SECRETS.bgpPassword, id, sealed) };
  const bgp = { local_asn: row.local_asn, peer_asn, bfd: row.bfd === 1, max_prefixes: row.bgp_max_prefixes };
  return { local, peer, bgp: { ...bgp, hold_time: row.bgp_hold_time, ...password } };
}
