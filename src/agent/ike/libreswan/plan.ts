/**
 * Turns tunnels into what pluto is given: a `conn` for each subnet pair, and the secrets file. Pure.
 *
 * `../sa-names.ts` names the conns, and a loaded conn is out of date exactly when its name is not in the plan. A
 * setting that is added here alone closes no SA, and reaches only conns that are loaded afterwards.
 */
import type { TunnelSpec } from '../../../contract/tunnel-spec.js';
import { policiesOf } from '../../../contract/tunnel-spec.js';
import {
  childProposal,
  identityWord,
  ikeProposal,
  MAX_LIFETIME_SECONDS,
  pfsSettings,
} from '../../../ipsec/render/libreswan.js';
import { probesPeer } from '../../../model/connection-rules.js';
import type { Down } from '../../../model/status.js';
import { BYPASS_MARK, DEVICE_MASK, hex } from '../../firewall/marks.js';
import type { SubnetPair, Tunnel } from '../engine.js';
import type { KeyedTunnel } from '../key-choice.js';
import { dpdResponseTimeout, pairKey } from '../planning.js';
import { connAtAddress, connNamer, connPeerName, peerOfConn } from '../sa-names.js';
import { compareVersions } from '../versions.js';
import { interfaceIdOf } from '../xfrm-interfaces.js';
import { authenticationSettings, type NssContents, nssContentsOf, secretsOf } from './authentication.js';
import { refusalsOf } from './refusals.js';

const MIN_TIMEOUT_SECONDS = 60;

/**
 * Version 4 leaves a trap where it has closed a child. Traffic would then bring a conn that is being retired up again,
 * and have a `response-only` one initiate.
 */
const WITHOUT_TRAP = { failureshunt: 'drop' };

export interface Pair extends SubnetPair {
  /** One conn, or for a `%any` peer one for each address of the gateway. */
  readonly conns: readonly string[];
  /** The one that carries the pair, or else the first. */
  readonly conn: string;
}

export interface PlannedTunnel extends KeyedTunnel {
  /** The first part of its conns' names, and what that would be with its other key. */
  readonly peer: string;
  readonly peerByOtherKey: string | undefined;
  readonly pairs: readonly Pair[];
  /** Set if it leaves some of its pairs to another connection. */
  readonly shadowed: boolean;
}

export interface Plan {
  readonly tunnels: readonly PlannedTunnel[];
  readonly refused: ReadonlyMap<string, Down>;
  /** Sections of ipsec.conf, by name. */
  readonly conns: ReadonlyMap<string, string>;
  readonly secrets: string;
  readonly nss: NssContents;
}

export interface PlanInputs {
  readonly salt: string;
  readonly version: string;
  /** The names of the conns that the daemon has, and of those that carry traffic. */
  readonly loaded: ReadonlySet<string>;
  readonly carrying: ReadonlySet<string>;
  /** The roots that it trusts. */
  readonly roots?: string;
}

export function makePlan(wanted: readonly KeyedTunnel[], { salt, version, loaded, carrying, roots }: PlanInputs): Plan {
  const peersInUse = new Set([...loaded].map(peerOfConn));
  const peersOf = (tunnel: KeyedTunnel): string[] =>
    [tunnel, tunnel.otherKey ?? []].flat().map((each) => connPeerName(salt, each));
  const refused = refusalsOf(wanted, version, (tunnel) => peersOf(tunnel).some((peer) => peersInUse.has(peer)), roots);
  const runnable = wanted.filter(({ connection }) => !refused.has(connection.id));

  const peersUp = new Set([...carrying].map(peerOfConn));
  const sections = new Map<string, string>();
  const candidates = runnable.map((tunnel) => {
    const { connection } = tunnel;
    const settings: Settings = {
      ...childSettings(connection),
      ...deviceSettings(connection),
      ...(compareVersions(version, '5') < 0 && WITHOUT_TRAP),
    };
    const connName = connNamer(salt, tunnel);
    const [peer = '', peerByOtherKey] = peersOf(tunnel);
    // INITIAL_CONTACT makes the peer drop the SAs that it had with this gateway before a move or a crash. It would drop
    // live SAs too, so it is not sent if another conn to the peer is up, nor in IKEv1, where it would be sent again
    // whenever the IKE SA is replaced.
    const first = connection.ike.version === 'v2' && !peersUp.has(peer);
    const initialContact = { 'initial-contact': first ? 'yes' : 'no' };
    const ends = localAddressesOf(tunnel).map((address) => ({ address, ...peerSettings(tunnel, address) }));
    const pairs = connection.traffic.local_cidrs.flatMap((local) =>
      connection.traffic.peer_cidrs.map((cidr): Pair => {
        const name = connName({ local, peer: cidr });
        const subnets: Settings = settings.type === 'tunnel' ? { leftsubnet: local, rightsubnet: cidr } : {};
        const conns = ends.map(({ address, ...end }) => {
          const conn = address === tunnel.localAddress ? name : connAtAddress(salt, name, address);
          sections.set(conn, section(`conn ${conn}`, { ...end, ...subnets, ...settings, ...initialContact }));
          return conn;
        });
        return { local, peer: cidr, conns, conn: conns.find((conn) => carrying.has(conn)) ?? name };
      }),
    );
    return { ...tunnel, peer, peerByOtherKey, pairs };
  });

  const mayCarry = pairFilter(
    candidates.flatMap(({ connection, pairs }) => (connection.device === undefined ? pairs : [])),
    carrying,
  );
  const tunnels = candidates.map((candidate): PlannedTunnel => {
    const pairs = candidate.connection.device === undefined ? candidate.pairs.filter(mayCarry) : candidate.pairs;
    return { ...candidate, pairs, shadowed: pairs.length < candidate.pairs.length };
  });
  const kept = new Set(tunnels.flatMap(({ pairs }) => pairs.flatMap(({ conns }) => conns)));
  return {
    tunnels,
    refused,
    conns: new Map([...sections].filter(([name]) => kept.has(name))),
    secrets: [...new Set(runnable.flatMap(secretsOf))].join(''),
    nss: nssContentsOf(runnable),
  };
}

/**
 * Among conns without a device, the daemon can install a subnet pair only once. So the conn that has it up keeps it, and
 * until one has, all may try.
 */
function pairFilter(pairs: readonly Pair[], carrying: ReadonlySet<string>): (pair: Pair) => boolean {
  const holders = new Map(pairs.filter(({ conn }) => carrying.has(conn)).map((pair) => [pairKey(pair), pair.conn]));
  return (pair) => (holders.get(pairKey(pair)) ?? pair.conn) === pair.conn;
}

type Settings = Readonly<Record<string, string | number>>;

export function section(heading: string, settings: Settings): string {
  return [heading, ...Object.entries(settings).map(([key, value]) => `\t${key}=${value}`), ''].join('\n');
}

function localAddressesOf({ connection: { peer, local }, localAddress }: Tunnel): string[] {
  return [...new Set([localAddress, (peer.type === 'any' && local.external_v6_ip) || localAddress])];
}

function peerSettings(tunnel: Tunnel, localAddress: string): Settings {
  const { connection, peerAddress, localId, peerId } = tunnel;
  const v1 = connection.ike.version === 'v1';
  return {
    ikev2: v1 ? 'no' : 'yes',
    aggressive: v1 && connection.ike.mode === 'aggressive' ? 'yes' : 'no',
    ike: ikeProposal(policiesOf(connection).ikepolicy),
    left: localAddress,
    right: peerAddress,
    leftid: identityWord(localId),
    rightid: identityWord(peerId),
    ...authenticationSettings(tunnel),
    // The agent adds the routes once, which spares a shell script for every SA.
    leftupdown: '%disabled',
    // This is not used, but the daemon refuses two conns to one peer CIDR unless their next hops agree.
    leftnexthop: localAddress,
  };
}

/** An SA is replaced before the last tenth of the shorter of the two lifetimes. */
function childSettings(connection: TunnelSpec): Settings {
  const {
    child: { mode, protocol },
    initiator,
  } = connection;
  const ike = Math.min(connection.ike.lifetime, MAX_LIFETIME_SECONDS);
  const child = Math.min(connection.child.lifetime, MAX_LIFETIME_SECONDS);
  return {
    type: mode,
    phase2: protocol,
    [protocol]: childProposal(policiesOf(connection)),
    ...pfsSettings(policiesOf(connection)),
    ikelifetime: ike,
    salifetime: child,
    rekeymargin: Math.ceil(Math.min(ike, child) / 10),
    rekeyfuzz: '100%',
    ...dpdSettings(connection),
    // This brings a tunnel back even while no agent runs.
    dpdaction: initiator === 'bi-directional' ? 'restart' : 'clear',
  };
}

/** The agent has made the interface before. The daemon uses one that it finds, and deletes only those that it made. */
function deviceSettings({ device }: TunnelSpec): Settings {
  if (device === undefined) return {};
  return {
    'ipsec-interface': interfaceIdOf('libreswan', device),
    // Conns with equal subnets conflict in the daemon unless their marks differ, whatever their interfaces. With an
    // interface, this mark never reaches the kernel.
    'mark-in': `${device}/${hex(DEVICE_MASK)}`,
    // Without this, the interface's id would replace the whole mark of the SA's packets, and from version 5 on of IKE's.
    // It is the same for all conns, because version 5 aborts if an IKE SA moves to a conn with another.
    'mark-out': `${BYPASS_MARK}/${hex(Number(BYPASS_MARK) | DEVICE_MASK)}`,
  };
}

/** In IKEv2 a dead peer is noticed when retransmissions run out. */
function dpdSettings(connection: TunnelSpec): Settings {
  if (!probesPeer(connection.dpd)) return { 'retransmit-timeout': MIN_TIMEOUT_SECONDS };
  const dpddelay = connection.dpd.interval;
  return connection.ike.version === 'v1'
    ? { dpddelay, dpdtimeout: connection.dpd.timeout }
    : { dpddelay, 'retransmit-timeout': Math.ceil(dpdResponseTimeout(connection)) };
}
