/** Looks up what a connection refers to, and checks it against the rules of the model. */
import { canonicalCidr, isAddress, isHostName, versionOf } from '../../model/addresses.js';
import {
  ANY_ADDRESS,
  checkAnyPeer,
  checkDpd,
  checkPeerReachable,
  checkSelectors,
  fitsTransportMode,
  modeOf,
  TRANSPORT_RULE,
} from '../../model/connection-rules.js';
import { ApiError, invalidField, quote } from '../../model/errors.js';
import { whyUnusable } from '../../model/identity.js';
import { checkNat, shownCidrs } from '../../model/nat.js';
import { checkRouteSettings } from '../../model/route-based.js';
import { memoize } from '../../runtime/memoize.js';
import type { ServerContext } from '../core/context.js';
import { loadEndpoints, natOf, peerCidrsOf, routeSettingsOf } from '../queries/connections.js';
import { type PolicyRows, policiesOfRows } from '../queries/policies.js';
import { loadRouterPorts, requireAttached } from '../queries/router-ports.js';
import { getRow, getVisible, type ReadRequest } from '../resources/collection.js';
import { ENDPOINT_GROUPS } from '../resources/sources.js';
import { splitList } from '../store/lists.js';
import type { Db, Row } from '../store/tables.js';
import { Siblings } from './siblings.js';

type Connection = Row<'ipsec_site_connections'>;
type Service = Row<'vpnservices'>;

/** Returns the check for connections of `service`, which are new or replace `before`. It looks each thing up once. */
export function connectionChecker(
  reading: ReadRequest,
  service: Service,
  before?: Connection,
): (connection: Connection, policies: PolicyRows) => Promise<void> {
  const { db } = reading;
  const groupOf = memoize((id) => {
    // An admin may have given the connection a group that its owner cannot see.
    const kept = id === before?.local_ep_group_id || id === before?.peer_ep_group_id;
    return kept ? getRow(db, ENDPOINT_GROUPS, id) : getVisible(reading, ENDPOINT_GROUPS, id);
  });
  const membersOf = memoize(async (id) => (await loadEndpoints(db, [id]))(id));
  const portsOf = memoize((id) => loadRouterPorts(db, id));
  const siblings = new Siblings(db, service.router_id);
  const endpointsOf = async (id: string, type: 'subnet' | 'cidr'): Promise<string[]> => {
    const group = await groupOf(id);
    if (group.type === type) return membersOf(id);
    throw new ApiError('WrongEndpointGroupType', `Endpoint group ${id} is of type ${group.type}; ${type} is needed.`);
  };

  return async (connection, rows) => {
    if (connection.gateway_index >= service.gateway_count)
      throw invalidField('gateway_index', `VPN service ${service.id} has one gateway; set its gateway_count to 2`);
    const policies = policiesOfRows(rows);
    const mode = modeOf(service.subnet_id, { ...connection, peer_cidrs: peerCidrsOf(connection) });
    const subnetIds = mode.kind === 'legacy' ? [mode.subnetId] : await endpointsOf(mode.localGroupId, 'subnet');
    const peerCidrs = mode.kind === 'legacy' ? mode.peerCidrs : await endpointsOf(mode.peerGroupId, 'cidr');
    const ports = await portsOf(service.router_id);
    const subnets = subnetIds.map((id) => requireAttached(ports, id).cidr);
    const extra = splitList(connection.extra_local_cidrs);
    const foreign = extra.find((cidr) => versionOf(cidr) !== versionOf(subnets[0] ?? ''));
    if (foreign) throw invalidField('extra_local_cidrs', `${foreign} is not of the IP version of the local subnets`);
    const localCidrs = [...new Set([...subnets, ...extra])];
    checkSelectors(mode, localCidrs, peerCidrs, connection.mtu);
    const realPeers = [...new Set(peerCidrs.map(canonicalCidr))];
    checkNat('local_nat', natOf(connection.local_nat), localCidrs);
    checkNat('peer_nat', natOf(connection.peer_nat), realPeers);
    checkDpd(connection.dpd_interval, connection.dpd_timeout);
    checkRouteSettings(routeSettingsOf(connection), versionOf(localCidrs[0] ?? ''), before && routeSettingsOf(before));
    if (connection.peer_asn !== null && connection.peer_nat !== null)
      throw invalidField('peer_nat', 'prefixes that BGP learns cannot be translated; use it without peer_asn');

    if (connection.ppk_id !== null && policies.ikepolicy.ike_version !== 'v2')
      throw invalidField('ppk', 'it needs an IKE policy with the ike_version v2');

    // These rules apply only to fields that change, so that an older or imported connection that breaks them can still
    // be renamed or disabled.
    const changed = (...fields: (keyof Connection)[]): boolean =>
      fields.some((field) => connection[field] !== before?.[field]);
    for (const field of ['local_id', 'peer_id'] as const) {
      const why = changed(field) && whyUnusable(connection[field]);
      if (why) throw invalidField(field, why);
    }
    if (policies.ipsecpolicy.encapsulation_mode === 'transport') {
      const field =
        connection.tunnel_type === 'route'
          ? 'tunnel_type'
          : TUNNEL_MODE_FIELDS.find((each) => connection[each] !== null);
      if (field) throw invalidField(field, 'it needs an IPsec policy with the encapsulation_mode tunnel');
      const concerned = changed('peer_address', 'peer_cidrs', 'peer_ep_group_id', 'ipsecpolicy_id');
      if (concerned && !fitsTransportMode(connection.peer_address, peerCidrs))
        throw new ApiError('IpsecValidationFailure', TRANSPORT_RULE);
    }
    if (isAddress(connection.peer_address)) checkPeerReachable(service, [connection.peer_address]);
    if (connection.peer_address === ANY_ADDRESS && changed('peer_address', 'initiator', 'ikepolicy_id')) {
      checkAnyPeer(connection.initiator, connection.peer_id, policies);
      await siblings.checkAnyPeers(connection, policies);
    }
    if (changed('local_inside_address', 'peer_inside_address')) await siblings.checkInside(connection, ports);
    if (changed('peer_address')) await siblings.checkPeerAddress(connection);
    if (connection.peer_ca !== null && changed('peer_ca', 'peer_crl')) await siblings.checkTrustSize(connection);
    if (changed('peer_asn', 'bgp_max_prefixes')) await siblings.checkPrefixes(connection);
    const pairs = connection.tunnel_type === 'route' ? 1 : localCidrs.length * realPeers.length;
    const sizeFields = ['peer_cidrs', 'peer_ep_group_id', 'local_ep_group_id', 'extra_local_cidrs'] as const;
    if (
      policies.ikepolicy.ike_version === 'v1' &&
      changed('peer_address', 'peer_id', 'local_id', 'ikepolicy_id', 'ipsecpolicy_id', ...sizeFields)
    )
      await siblings.checkV1Pairs(connection, policies, pairs);
    const added = extra.filter((cidr) => !splitList(before?.extra_local_cidrs ?? null).includes(cidr));
    const shownPeers = shownCidrs(realPeers, natOf(connection.peer_nat));
    if (added.length > 0) await siblings.checkReachable(connection, added, ports, shownPeers);
    siblings.add({ row: connection, policies, pairs, peerCidrs: shownPeers });
  };
}

const TUNNEL_MODE_FIELDS = ['extra_local_cidrs', 'local_nat', 'peer_nat', 'priority'] as const;

/** If `peerAddress` is a name, checks that it resolves. `findService` gives undefined to skip the check. */
export async function checkPeerName(
  context: ServerContext,
  peerAddress: string,
  findService: (db: Db) => Promise<Service | undefined>,
): Promise<void> {
  if (isAddress(peerAddress) || peerAddress === ANY_ADDRESS) return;
  const service = await context.store.read(findService);
  if (!service || service.status === 'ERROR') return;
  const addresses = isHostName(peerAddress) ? await context.resolve(peerAddress) : [];
  if (addresses.length === 0) {
    throw new ApiError(
      'VPNPeerAddressNotResolved',
      `The peer_address ${quote(peerAddress)} is neither an IP address nor a name that resolves.`,
    );
  }
  checkPeerReachable(service, addresses);
}
