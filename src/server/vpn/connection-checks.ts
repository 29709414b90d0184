/** Looks up what a connection refers to, and checks it against the rules of the model. */
import { isAddress, isHostName } from '../../model/addresses.js';
import {
  checkDpd,
  checkPeerReachable,
  checkSelectors,
  fitsTransportMode,
  modeOf,
  TRANSPORT_RULE,
} from '../../model/connection-rules.js';
import { ApiError, quote } from '../../model/errors.js';
import { whyUnusable } from '../../model/identity.js';
import { memoize } from '../../runtime/memoize.js';
import type { ServerContext } from '../core/context.js';
import { loadEndpoints, peerCidrsOf } from '../queries/connections.js';
import { loadRouterPorts, requireAttached } from '../queries/router-ports.js';
import { getRow, getVisible, type ReadRequest } from '../resources/collection.js';
import { ENDPOINT_GROUPS, IPSEC_POLICIES } from '../resources/sources.js';
import type { Db, Row } from '../store/tables.js';

type Connection = Row<'ipsec_site_connections'>;
type Service = Row<'vpnservices'>;

/** Returns the check for connections of `service`, which are new or replace `before`. It looks each thing up once. */
export function connectionChecker(
  reading: ReadRequest,
  service: Service,
  before?: Connection,
): (connection: Connection) => Promise<void> {
  const { db } = reading;
  const groupOf = memoize((id) => {
    // An admin may have given the connection a group that its owner cannot see.
    const kept = id === before?.local_ep_group_id || id === before?.peer_ep_group_id;
    return kept ? getRow(db, ENDPOINT_GROUPS, id) : getVisible(reading, ENDPOINT_GROUPS, id);
  });
  const membersOf = memoize(async (id) => (await loadEndpoints(db, [id]))(id));
  const portsOf = memoize((id) => loadRouterPorts(db, id));
  const policyOf = memoize((id) => getRow(db, IPSEC_POLICIES, id));
  const endpointsOf = async (id: string, type: 'subnet' | 'cidr'): Promise<string[]> => {
    const group = await groupOf(id);
    if (group.type === type) return membersOf(id);
    throw new ApiError('WrongEndpointGroupType', `Endpoint group ${id} is of type ${group.type}; ${type} is needed.`);
  };

  return async (connection) => {
    const mode = modeOf(service.subnet_id, { ...connection, peer_cidrs: peerCidrsOf(connection) });
    const subnetIds = mode.kind === 'legacy' ? [mode.subnetId] : await endpointsOf(mode.localGroupId, 'subnet');
    const peerCidrs = mode.kind === 'legacy' ? mode.peerCidrs : await endpointsOf(mode.peerGroupId, 'cidr');
    const ports = await portsOf(service.router_id);
    const localCidrs = subnetIds.map((id) => requireAttached(ports, id).cidr);
    checkSelectors(mode, localCidrs, peerCidrs, connection.mtu);
    // The next two rules apply only to fields that change, so that an older or imported connection that breaks them can
    // still be renamed or disabled.
    const changed = (...fields: (keyof Connection)[]): boolean =>
      fields.some((field) => connection[field] !== before?.[field]);
    for (const field of ['local_id', 'peer_id'] as const) {
      const why = changed(field) && whyUnusable(connection[field]);
      if (why) throw new ApiError('HTTPBadRequest', `Invalid ${field}: ${why}.`);
    }
    if (changed('peer_address', 'peer_cidrs', 'peer_ep_group_id')) {
      const ipsecpolicy = await policyOf(connection.ipsecpolicy_id);
      if (ipsecpolicy.encapsulation_mode === 'transport' && !fitsTransportMode(connection.peer_address, peerCidrs)) {
        throw new ApiError('IpsecValidationFailure', TRANSPORT_RULE);
      }
    }
    checkDpd(connection.dpd_interval, connection.dpd_timeout);
    if (isAddress(connection.peer_address)) checkPeerReachable(service, [connection.peer_address]);
  };
}

/** If `peerAddress` is a name, checks that it resolves. `findService` gives undefined to skip the check. */
export async function checkPeerName(
  context: ServerContext,
  peerAddress: string,
  findService: (db: Db) => Promise<Service | undefined>,
): Promise<void> {
  if (isAddress(peerAddress)) return;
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
