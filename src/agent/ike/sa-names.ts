/**
 * The names of the keys, configurations and SAs that an IKE daemon is given.
 *
 * An agent that adopts a running daemon must tell which SAs still match their tunnel, with no record of the past. So
 * each name is a keyed digest of the inputs listed here, and an SA is out of date exactly when its name is not in the
 * plan. Whatever changes a name therefore renegotiates a tunnel, and a release must give an unchanged tunnel the same
 * names as the release before it.
 *
 * - Never edit, remove or reorder an input. The lists look like daemon settings, constants included, because the first
 *   release hashed those. They are now independent of what the two `plan.ts` give to the daemons.
 * - A new field that must renegotiate goes at the end of its list, and is `undefined` or `null` unless it is set. The
 *   digest leaves it out then.
 * - Any other daemon setting goes into `plan.ts` alone, and closes no SA. An adopted strongSwan is given every
 *   configuration again, and uses the setting for SAs that it negotiates from then on; an SA that is up keeps its
 *   configuration, also across rekeys. Libreswan cannot replace a conn without closing its SAs, so it gets the setting
 *   when the conn's name changes or the daemon is restarted.
 */
import { createHmac } from 'node:crypto';
import { certificateOf, policiesOf, pskOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import * as libreswan from '../../ipsec/render/libreswan.js';
import * as strongswan from '../../ipsec/render/strongswan.js';
import { probesPeer } from '../../model/connection-rules.js';
import { identityKey } from '../../model/identity.js';
import { credentialsOf } from './credentials.js';
import type { SubnetPair, Tunnel } from './engine.js';

type Input = string | number | boolean | readonly Input[] | Inputs;
interface Inputs {
  readonly [name: string]: Input | null | undefined;
}

/** Names appear in logs. Without the secret `salt`, they could be used to test guesses of a pre-shared key. */
export function digest(salt: string, ...inputs: readonly Input[]): string {
  const text = JSON.stringify(inputs, (_, value: unknown) => value ?? undefined);
  return createHmac('sha256', salt).update(text).digest('hex').slice(0, 12);
}

/** strongSwan: the name of a pre-shared key, `key-<digest>`. */
export function keyName(salt: string, { localId, peerId, connection }: Tunnel): string {
  return `key-${digest(salt, JSON.stringify([localId, peerId].map(identityKey)), pskOf(connection) ?? '')}`;
}

/** strongSwan: the name of a post-quantum pre-shared key, `ppk-<digest>`. */
export function ppkName(salt: string, { connection }: Tunnel): string {
  return `ppk-${digest(salt, connection.ppk ?? '')}`;
}

/**
 * strongSwan: the name of an IKE configuration, `ike-<peer>-<timers>`. The timers are written out, so that a shared IKE
 * SA can keep them after the connection that asked for them has gone.
 */
export function ikeName(salt: string, { connection, localAddress, peerAddress, localId, peerId }: Tunnel): string {
  const { ike, dpd, ppk } = connection;
  const certificate = certificateOf(connection);
  const peer: Inputs = {
    version: ike.version === 'v1' ? '1' : '2',
    aggressive: ike.version === 'v1' && ike.mode === 'aggressive' ? 'yes' : 'no',
    proposals: strongswan.ikeProposals(policiesOf(connection)),
    local_addrs: [localAddress],
    remote_addrs: [peerAddress],
    local: { auth: 'psk', id: strongswan.identityText(localId) },
    remote: { auth: 'psk', id: strongswan.identityText(peerId) },
    mobike: 'no',
    keyingtries: '0',
    // A `%any` peer cannot be asked to authenticate again, so its SA stays for as long as its certificate is trusted.
    certificate: certificate && (connection.peer.type === 'any' || [certificate.chain ?? '', certificate.peer_ca]),
    ppk,
  };
  const timers = [ike.lifetime, ...(probesPeer(dpd) ? [dpd.interval, dpd.timeout] : [])];
  return `ike-${digest(salt, peer, pskOf(connection) ?? '')}-${timers.join('_')}`;
}

/** The part of an IKE configuration's name that stays the same when only its timers change. */
export function peerOfIke(name: string): string {
  return name.replace(/-[^-]*$/, '');
}

/** The timers in an IKE configuration's name, in seconds. `dpd` is undefined if it is off. */
export function timersOfIke(name: string): { lifetime: number; dpd?: { interval: number; timeout: number } } {
  const [lifetime = 0, interval, timeout] = withSerial(name, 0)
    .slice(name.lastIndexOf('-') + 1)
    .split('_')
    .map(Number);
  return interval === undefined || timeout === undefined ? { lifetime } : { lifetime, dpd: { interval, timeout } };
}

/** A serial number tells a configuration from an earlier one that is otherwise equal to the daemon. 0 is left out. */
export function withSerial(ike: string, serial: number): string {
  return `${ike.replace(/~\d+$/, '')}${serial > 0 ? `~${serial}` : ''}`;
}

export function serialOfIke(name: string): number {
  return Number(/~(\d+)$/.exec(name)?.[1] ?? 0);
}

/** strongSwan: gives the name of each child SA, `<connection id>-<digest>`. `ike` is the tunnel's `ikeName`. */
export function childNamer(
  salt: string,
  ike: string,
  connection: TunnelSpec,
): (localCidrs: readonly string[], peerCidrs: readonly string[]) => string {
  const { id, child, initiator, device } = connection;
  const proposals = strongswan.childProposals(policiesOf(connection));
  const tenth = Math.ceil(child.lifetime / 10);
  const inputs: Inputs = {
    ah_proposals: child.protocol === 'ah' ? proposals : undefined,
    esp_proposals: child.protocol === 'ah' ? undefined : proposals,
    mode: child.mode,
    rekey_time: `${child.lifetime - tenth}`,
    life_time: `${child.lifetime}`,
    rand_time: `${tenth}`,
  };
  return (local_ts, remote_ts) => `${id}-${digest(salt, ike, { ...inputs, local_ts, remote_ts, device }, initiator)}`;
}

/** The name of a child's copy that offers only one of its groups. An SA of the copy is one of the child. */
export function withPfsIndex(child: string, pfsIndex: number): string {
  return `${child}~${pfsIndex}`;
}

export function withoutPfsIndex(name: string): string {
  return name.replace(/~\d+$/, '');
}

export function connectionIdOfChild(name: string): string {
  return name.slice(0, name.lastIndexOf('-'));
}

/** Libreswan: the first part of the names of a tunnel's conns. A name must start with a letter. */
export function connPeerName(salt: string, { connection, localAddress, peerAddress, localId, peerId }: Tunnel): string {
  const { ike, ppk } = connection;
  const [leaf] = credentialsOf(connection)?.chain ?? [];
  const peer: Inputs = {
    ikev2: ike.version === 'v1' ? 'no' : 'yes',
    aggressive: ike.version === 'v1' && ike.mode === 'aggressive' ? 'yes' : 'no',
    ike: libreswan.ikeProposal(policiesOf(connection).ikepolicy),
    left: localAddress,
    right: peerAddress,
    leftid: libreswan.identityWord(localId),
    rightid: libreswan.identityWord(peerId),
    authby: 'secret',
    leftupdown: '%disabled',
    leftnexthop: localAddress,
    certificate: leaf && [leaf.subjectKey, leaf.publicKey.asymmetricKeyType ?? ''],
    ppk,
  };
  return `p${digest(salt, peer, pskOf(connection) ?? '')}`;
}

/** Libreswan: gives the name of the tunnel's conn for each pair of subnets, `<peer>-<selectors>-<child>`. */
export function connNamer(salt: string, tunnel: Tunnel): (pair: SubnetPair) => string {
  const [peerPart, childPart] = [connPeerName(salt, tunnel), digest(salt, connChildInputs(tunnel.connection))];
  return ({ local, peer }) => `${peerPart}-${digest(salt, local, peer)}-${childPart}`;
}

/** Libreswan: the name of a conn's copy that takes a `%any` peer's calls at the gateway's other address. */
export function connAtAddress(salt: string, conn: string, address: string): string {
  return `${conn}-${digest(salt, address)}`;
}

/** Conns with the same first part share an IKE SA. */
export function peerOfConn(name: string): string {
  return name.split('-')[0] ?? '';
}

export function selectorsOfConn(name: string): string {
  return name.split('-')[1] ?? '';
}

function connChildInputs(connection: TunnelSpec): Inputs {
  const { ike, child, dpd, initiator, device } = connection;
  const [ikelifetime, salifetime] = [Math.min(ike.lifetime, 86_400), Math.min(child.lifetime, 86_400)];
  const dpdTimeout: Inputs =
    ike.version === 'v1'
      ? { dpdtimeout: dpd.timeout }
      : { 'retransmit-timeout': Math.max(dpd.timeout - dpd.interval, 2) };
  return {
    type: child.mode,
    phase2: child.protocol,
    [child.protocol]: libreswan.childProposal(policiesOf(connection)),
    ...libreswan.pfsSettings(policiesOf(connection)),
    ikelifetime,
    salifetime,
    rekeymargin: Math.ceil(Math.min(ikelifetime, salifetime) / 10),
    rekeyfuzz: '100%',
    ...(probesPeer(dpd) ? { dpddelay: dpd.interval, ...dpdTimeout } : { 'retransmit-timeout': 60 }),
    dpdaction: initiator === 'bi-directional' ? 'restart' : 'clear',
    device,
  };
}
