import type { DesiredConnection, DesiredRouter, DesiredService } from '../contract/desired.js';
import { canonicalAddress, hostCidr, isAddress } from '../model/addresses.js';
import { fitsTransportMode, gatewayFor, TRANSPORT_RULE } from '../model/connection-rules.js';
import { type EngineName, engineOfFlavor, firstLacking, type Offer } from '../model/engines.js';
import { identityOf } from '../model/identity.js';
import { type Down, down, type TunnelState, whyDisabled } from '../model/status.js';
import type { Errands, Outlook, Sighting, Tunnel } from './engines/engine.js';
import type { Built, Site } from './hosts/host.js';
import type { PeerName, PeerNames } from './peer-names.js';
import type { RouterDaemon } from './router-daemon.js';

const GATEWAY_DISABLED = down(
  'admin_disabled',
  "The router, its gateway port or its external network is disabled; set that one's admin_state_up to true.",
);

const NOT_CONNECTED = down(
  'negotiating',
  'The gateway is waiting for the network to connect it; tell the operator if this lasts.',
);

interface Member {
  readonly service: DesiredService;
  readonly connection: DesiredConnection;
}

export function connectionsOf(router: DesiredRouter): Member[] {
  return router.vpnservices.flatMap((service) =>
    service.ipsec_site_connections.map((connection) => ({ service, connection })),
  );
}

/** Why the connection is not meant to run, if it is not. */
export function whyStopped(router: DesiredRouter, { service, connection }: Member): Down | undefined {
  const { foreign, ports } = router.routing;
  const hasGateway = foreign || ports.some((port) => port.role === 'gateway');
  return whyDisabled(connection.admin_state_up, service.admin_state_up) ?? (hasGateway ? undefined : GATEWAY_DISABLED);
}

/** Hands the daemon those of a router's connections that can run, and gives the state of all of them. */
export async function runTunnels(
  router: DesiredRouter,
  { site, connected, election, obstacle, problems }: Built,
  daemon: RouterDaemon,
  names: PeerNames,
  errands: Errands,
): Promise<Outlook> {
  const members = connectionsOf(router);
  const engine = engineOfFlavor(router.vpnservices[0]?.flavor_id);
  const offer = daemon.offerFor(engine);
  const obstacles = new Map(
    members.map((member) => [
      member,
      whyStopped(router, member) ?? obstacle ?? whyUnsupported(member.connection, engine, offer),
    ]),
  );
  const enabled = members.filter((member) => !obstacles.get(member));
  const named = enabled.filter(({ connection }) => !isAddress(connection.peer_address)).map(peerNameOf);
  const answers = await names.recall(named);

  const states = new Map<string, TunnelState>();
  const tunnels: Tunnel[] = [];
  for (const member of members) {
    const { id, peer_address } = member.connection;
    const address = isAddress(peer_address) ? canonicalAddress(peer_address) : answers.get(id)?.address;
    const outcome = obstacles.get(member) ?? (address ? tunnelOf(member, address, site) : down('negotiating'));
    if ('status' in outcome) states.set(id, outcome);
    else tunnels.push(outcome);
  }

  let sightings: ReadonlyMap<string, Sighting> = new Map();
  let lookAgainInMs = Number.POSITIVE_INFINITY;
  if (tunnels.length === 0 || !offer) {
    await daemon.stop();
  } else {
    const term = `${router.placed_at} ${election?.term ?? ''}`;
    const seen = await (await daemon.use(offer.name)).converge(site, tunnels, { connected, term }, errands);
    const cutOff = problems.length > 0 ? down('daemon_failed') : NOT_CONNECTED;
    for (const [id, state] of seen.states) states.set(id, connected ? state : cutOff);
    ({ sightings, lookAgainInMs } = seen);
  }

  for (const peer of named) {
    if (sightings.get(peer.connectionId)?.carried.length) {
      names.keep(peer);
      continue;
    }
    if (answers.get(peer.connectionId)?.failed) states.set(peer.connectionId, down('peer_unresolvable'));
    lookAgainInMs = Math.min(lookAgainInMs, names.refresh(peer));
  }
  return { states, sightings, lookAgainInMs };
}

function whyUnsupported(connection: DesiredConnection, wanted: EngineName | null, offer?: Offer): Down | undefined {
  const refuse = (why: string): Down => down('unsupported_on_host', why);
  if (!offer)
    return refuse(`The host of the router does not have ${wanted}; use another flavor, or tell the operator.`);
  const lacking = firstLacking(offer, connection);
  if (lacking) {
    const version = `IKE${connection.ikepolicy.ike_version}`;
    return refuse(
      `On the host of the router, ${offer.name} cannot run ${lacking} with ${version}; choose another value.`,
    );
  }
  return fitsTransportMode(connection) ? undefined : refuse(TRANSPORT_RULE);
}

function peerNameOf({ service, connection }: Member): PeerName {
  const isUsable = (address: string): boolean => gatewayFor(service, address) !== null;
  return { connectionId: connection.id, name: connection.peer_address, isUsable };
}

function tunnelOf({ service, connection }: Member, peerAddress: string, site: Site): Tunnel | Down {
  const localAddress = gatewayFor(service, peerAddress);
  if (!localAddress || !site.outside.includes(localAddress)) return down('daemon_failed');
  const localId = identityOf(connection.local_id || localAddress);
  // The firewall gives the local subnets' packets the gateway's address.
  const transport = connection.ipsecpolicy.encapsulation_mode === 'transport';
  const carried = transport ? { ...connection, local_cidrs: [hostCidr(localAddress)] } : connection;
  return { connection: carried, localAddress, peerAddress, localId, peerId: identityOf(connection.peer_id) };
}
