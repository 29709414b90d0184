/**
 * Sorts a gateway's tunnels into those that can run, which the IKE daemon is given, and those that cannot, with the
 * reason.
 */
import { FEATURES, missingFeatures, unsupportedByAgent } from '../../contract/features.js';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import { bgpOf, peerAddressOf, policiesOf } from '../../contract/tunnel-spec.js';
import { gatewayIdentity } from '../../ipsec/pki/trust.js';
import { findProgram } from '../../linux/programs.js';
import { canonicalAddress, hostCidr } from '../../model/addresses.js';
import { ANY_ADDRESS, fitsTransportMode, gatewayFor, TRANSPORT_RULE } from '../../model/connection-rules.js';
import { type Capabilities, firstUnsupported, hasIkeVersion } from '../../model/engines.js';
import { identityOf } from '../../model/identity.js';
import { type Down, down, type TunnelState, whyDisabled } from '../../model/status.js';
import type { Links, NamespaceLayout } from '../datapath/datapath.js';
import { subnetOverInside } from '../firewall/inside.js';
import { credentialsOf, untilOwnChange, whyUnusable } from './credentials.js';
import type { IkeResult, Requests, SaSnapshot, Tunnel } from './engine.js';
import type { GatewayDaemon } from './gateway-daemon.js';
import type { PeerName, PeerNames } from './peer-names.js';

const GATEWAY_DISABLED = down(
  'admin_disabled',
  "The router, its gateway port or its external network is disabled; set that one's admin_state_up to true.",
);

const NOT_CONNECTED = down(
  'negotiating',
  'The gateway is waiting for the network to connect it; tell the operator if this lasts.',
);

/** Why the connection is not meant to run, if it is not. */
export function whyStopped(spec: GatewaySpec, connection: TunnelSpec): Down | undefined {
  const { foreign, ports } = spec.routing;
  const hasGateway = foreign || ports.some((port) => port.role === 'gateway');
  const disabled = whyDisabled(connection.admin_state_up, connection.service_admin_state_up);
  return disabled ?? (hasGateway ? undefined : GATEWAY_DISABLED);
}

/** The states of the tunnels that this agent does not understand, by connection id. */
export function unsupportedStates({ unsupported }: GatewaySpec): [string, Down][] {
  return unsupported.map(({ id, requires }) => [id, unsupportedByAgent(missingFeatures(requires, FEATURES))]);
}

/** Gives the daemon the tunnels that can run, and returns the states of all tunnels. */
export async function runTunnels(
  spec: GatewaySpec,
  { layout, connected, election, obstacle, problems }: Links,
  daemon: GatewayDaemon,
  names: PeerNames,
  requests: Requests,
): Promise<IkeResult> {
  const { engine } = spec;
  const capabilities = daemon.capabilitiesOf(engine);
  const now = Date.now();
  const blockers = new Map(
    spec.tunnels.map((each) => [
      each,
      whyStopped(spec, each) ??
        obstacle ??
        whyUnsupported(each, engine, capabilities) ??
        whyUnusable(each, now) ??
        whyConflicting(each, layout),
    ]),
  );
  const named = spec.tunnels.filter((each) => !blockers.get(each)).flatMap(peerNameOf);
  const answers = await names.recall(named);

  const states = new Map<string, TunnelState>(unsupportedStates(spec));
  const tunnels: Tunnel[] = [];
  for (const connection of spec.tunnels) {
    const { id, peer } = connection;
    const address =
      peer.type === 'name'
        ? answers.get(id)?.address
        : peer.type === 'any'
          ? ANY_ADDRESS
          : canonicalAddress(peer.address);
    const outcome = blockers.get(connection) ?? (address ? tunnelOf(connection, address, layout) : down('negotiating'));
    if ('status' in outcome) states.set(id, outcome);
    else tunnels.push(outcome);
  }

  let snapshots: ReadonlyMap<string, SaSnapshot> = new Map();
  let activeSas: IkeResult['activeSas'];
  let recheckInMs = Number.POSITIVE_INFINITY;
  if (tunnels.length === 0 || !capabilities) {
    await daemon.stop();
  } else {
    const epoch = `${spec.placed_at} ${election?.term ?? ''}`;
    const seen = await (await daemon.use(capabilities.name)).converge(layout, tunnels, { connected, epoch }, requests);
    const disconnected = problems.length > 0 ? down('daemon_failed') : NOT_CONNECTED;
    for (const [id, state] of seen.states) states.set(id, connected ? state : disconnected);
    ({ snapshots, activeSas, recheckInMs } = seen);
  }

  for (const peer of named) {
    if (snapshots.get(peer.connectionId)?.pairsUp.length) {
      names.keep(peer);
      continue;
    }
    if (answers.get(peer.connectionId)?.failed) states.set(peer.connectionId, down('peer_unresolvable'));
    recheckInMs = Math.min(recheckInMs, names.refresh(peer));
  }
  return { states, snapshots, activeSas, recheckInMs: Math.min(recheckInMs, untilOwnChange(spec.tunnels, now)) };
}

function whyUnsupported(connection: TunnelSpec, wanted: string | null, capabilities?: Capabilities): Down | undefined {
  const refuse = (why: string): Down => down('unsupported_on_host', why);
  if (!capabilities)
    return refuse(`The host of the router does not have ${wanted}; use another flavor, or tell the operator.`);
  const unsupported = firstUnsupported(capabilities, policiesOf(connection));
  if (unsupported) {
    const { version } = connection.ike;
    const what = hasIkeVersion(capabilities, version) ? `${unsupported} with IKE${version}` : unsupported;
    return refuse(`On the host of the router, ${capabilities.name} cannot run ${what}; choose another value.`);
  }
  if (bgpOf(connection) && !findProgram('bird'))
    return refuse('The host of the router does not have BIRD, which peer_asn needs; tell the operator.');
  const fits =
    connection.child.mode === 'tunnel' || fitsTransportMode(peerAddressOf(connection), connection.traffic.peer_cidrs);
  return fits ? undefined : refuse(TRANSPORT_RULE);
}

function whyConflicting(connection: TunnelSpec, layout: NamespaceLayout): Down | undefined {
  const subnet = subnetOverInside(connection, layout);
  if (!subnet) return undefined;
  return down('address_conflict', `The inside addresses overlap the router's subnet ${subnet}; choose others.`);
}

function peerNameOf({ id, local, peer }: TunnelSpec): PeerName[] {
  const isUsable = (address: string): boolean => gatewayFor(local, address) !== null;
  return peer.type === 'name' ? [{ connectionId: id, name: peer.name, isUsable }] : [];
}

/**
 * Works out the tunnel's addresses and identities. It cannot run if the namespace does not have its gateway address.
 */
export function tunnelOf(connection: TunnelSpec, peerAddress: string, layout: NamespaceLayout): Tunnel | Down {
  const { local, peer, traffic, child } = connection;
  const localAddress =
    peer.type === 'any' ? (local.external_v4_ip ?? local.external_v6_ip) : gatewayFor(local, peerAddress);
  if (!localAddress || !layout.outside.includes(localAddress)) return down('daemon_failed');
  const localId = gatewayIdentity(local.id, localAddress, credentialsOf(connection)?.chain[0]?.names);
  // In transport mode, the firewall translates the source of the local subnets' packets to the gateway's address.
  const selectors = child.mode === 'transport' ? { ...traffic, local_cidrs: [hostCidr(localAddress)] } : traffic;
  return {
    connection: { ...connection, traffic: selectors },
    localAddress,
    peerAddress,
    localId,
    peerId: identityOf(peer.id),
  };
}
