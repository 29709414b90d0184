import { isAddress } from '../../model/addresses.js';
import type { Caller } from '../../model/caller.js';
import { gatewayFor, probesPeer } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import { identityOf } from '../../model/identity.js';
import { type PeerConfig, WRITERS } from '../../model/peer-config/formats.js';
import type { PeerFormat } from '../../model/peer-config/names.js';
import type { Cloud } from '../cloud.js';
import { getRow, getVisible } from '../collection.js';
import { CONNECTIONS, SERVICES } from '../sources.js';
import { desiredServices } from './desired-services.js';

/** It is made from what the agent is given, so the two ends cannot differ. */
export async function peerConfigOf(cloud: Cloud, caller: Caller, id: string, format: PeerFormat): Promise<PeerConfig> {
  const services = await cloud.store.read(async (db) => {
    const row = await getVisible({ db, caller }, CONNECTIONS, id);
    return desiredServices(db, cloud.sealer, (await getRow(db, SERVICES, row.vpnservice_id)).router_id, row.id);
  });
  const [service] = services;
  const [connection] = service?.ipsec_site_connections ?? [];
  if (!service || !connection) throw new ApiError('BadRequest', 'None of the local subnets exists any more.');

  const { peer_address } = connection;
  const addresses = isAddress(peer_address) ? [peer_address] : await cloud.resolve(peer_address);
  const gateways = addresses.toSorted().map((address) => gatewayFor(service, address));
  const remoteAddress = [...gateways, service.external_v4_ip, service.external_v6_ip].find(Boolean);
  if (!remoteAddress) throw new ApiError('VPNGatewayNotReady', `VPN service ${service.id} has no address yet.`);

  const psk = caller.role === 'reader' ? null : connection.psk;
  const files = WRITERS[format]({
    label: `culvert-${connection.id.slice(0, 8)}`,
    ownAddress: peer_address,
    remoteAddress,
    ownId: identityOf(connection.peer_id),
    remoteId: identityOf(connection.local_id || remoteAddress),
    ownCidrs: connection.peer_cidrs,
    remoteCidrs: connection.local_cidrs,
    psk,
    mustInitiate: connection.initiator === 'response-only',
    dpd: probesPeer(connection) ? { interval: connection.dpd_interval, timeout: connection.dpd_timeout } : null,
    mtu: connection.mtu,
    ikepolicy: connection.ikepolicy,
    ipsecpolicy: connection.ipsecpolicy,
  });
  return { format, includes_key: psk !== null, files };
}
