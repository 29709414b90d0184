import { peerAddressOf, policiesOf } from '../../contract/tunnel-spec.js';
import { type PeerConfig, RENDERERS } from '../../ipsec/peer-config/formats.js';
import type { PeerFormat } from '../../ipsec/peer-config/names.js';
import type { Caller } from '../../model/caller.js';
import { gatewayFor, probesPeer } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import { identityOf } from '../../model/identity.js';
import type { ServerContext } from '../core/context.js';
import { loadTunnels } from '../gateways/spec.js';
import { gatewayOfConnection } from '../queries/gateways.js';
import { getRow, getVisible } from '../resources/collection.js';
import { CONNECTIONS, SERVICES } from '../resources/sources.js';

/** The settings for the peer. They are built from the tunnel that the agent is given, so the two ends cannot differ. */
export async function peerConfigOf(
  context: ServerContext,
  caller: Caller,
  id: string,
  format: PeerFormat,
): Promise<PeerConfig> {
  const { tunnels } = await context.store.read(async (db) => {
    const row = await getVisible({ db, caller }, CONNECTIONS, id);
    const { router_id } = await getRow(db, SERVICES, row.vpnservice_id);
    return loadTunnels(db, context.sealer, gatewayOfConnection(router_id, row), row.id);
  });
  const [tunnel] = tunnels;
  if (!tunnel) throw new ApiError('BadRequest', 'None of the local subnets exists any more.');

  const { local, peer, traffic, dpd } = tunnel;
  const addresses =
    peer.type === 'address' ? [peer.address] : peer.type === 'name' ? await context.resolve(peer.name) : [];
  const gateways = addresses.toSorted().map((address) => gatewayFor(local, address));
  const remoteAddress = [...gateways, local.external_v4_ip, local.external_v6_ip].find(Boolean);
  if (!remoteAddress) throw new ApiError('VPNGatewayNotReady', `VPN service ${tunnel.service_id} has no address yet.`);

  const keys = caller.role === 'reader' ? undefined : tunnel.authentication;
  const files = RENDERERS[format]({
    label: `culvert-${tunnel.id.slice(0, 8)}`,
    ownAddress: peerAddressOf(tunnel),
    remoteAddress,
    ownId: identityOf(peer.id),
    remoteId: identityOf(local.id || remoteAddress),
    ownCidrs: traffic.peer_cidrs,
    remoteCidrs: traffic.local_cidrs,
    ownNat: traffic.peer_nat,
    remoteNat: traffic.local_nat,
    priority: tunnel.priority,
    psk: keys?.psk ?? null,
    nextPsk: keys?.next_psk,
    mustInitiate: tunnel.initiator === 'response-only',
    dpd: probesPeer(dpd) ? { interval: dpd.interval, timeout: dpd.timeout } : null,
    mtu: tunnel.mtu,
    ...policiesOf(tunnel),
  });
  return { format, includes_key: keys !== undefined, files };
}
