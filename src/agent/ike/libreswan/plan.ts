/**
 * Turns tunnels into what pluto is given: a `conn` for each subnet pair, and the secrets file. Pure.
 *
 * `../sa-names.ts` names the conns, and a loaded conn is out of date exactly when its name is not in the plan. A
 * setting that is added here alone closes no SA, and reaches only conns that are loaded afterwards.
 */
import type { TunnelSpec } from '../../../contract/tunnel-spec.js';
import { policiesOf } from '../../../contract/tunnel-spec.js';
import {
  canRender,
  childProposal,
  identityWord,
  ikeProposal,
  MAX_LIFETIME_SECONDS,
  pfsSettings,
  secretEntry,
} from '../../../ipsec/render/libreswan.js';
import { probesPeer } from '../../../model/connection-rules.js';
import { type Down, down } from '../../../model/status.js';
import type { SubnetPair, Tunnel } from '../engine.js';
import { conflictingTunnels, dpdResponseTimeout, identitiesOf, KEY_CONFLICT, pairKey } from '../planning.js';
import { connNamer, connPeerName, peerOfConn } from '../sa-names.js';

const MIN_TIMEOUT_SECONDS = 60;

export interface Pair extends SubnetPair {
  readonly conn: string;
}

export interface PlannedTunnel extends Tunnel {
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
}

export interface PlanInputs {
  readonly salt: string;
  /** The names of the conns that the daemon has, and of those that carry traffic. */
  readonly loaded: ReadonlySet<string>;
  readonly carrying: ReadonlySet<string>;
}

const UNSUPPORTED_IDENTITY = down(
  'unsupported_on_host',
  'Libreswan cannot use this local_id or peer_id; use an address, a name, an e-mail address, a DN or a keyid.',
);

const POLICY_CONFLICT = down(
  'unsupported_on_host',
  'Another connection of this router has the same peer_address but other IKE algorithms, which Libreswan cannot keep apart; use one IKE policy.',
);

export function makePlan(wanted: readonly Tunnel[], { salt, loaded, carrying }: PlanInputs): Plan {
  const refused = new Map<string, Down>();
  let runnable = wanted;
  const refuse = (tunnels: readonly Tunnel[], why: Down): void => {
    for (const { connection } of tunnels) refused.set(connection.id, why);
    runnable = runnable.filter(({ connection }) => !refused.has(connection.id));
  };
  refuse(
    wanted.filter(({ localId, peerId }) => !canRender(localId) || !canRender(peerId)),
    UNSUPPORTED_IDENTITY,
  );
  const peersInUse = new Set([...loaded].map(peerOfConn));
  const isInUse = (tunnel: Tunnel): boolean => peersInUse.has(connPeerName(salt, tunnel));
  refuse(
    conflictingTunnels(runnable, identitiesOf, ({ connection }) => connection.authentication.psk, isInUse),
    KEY_CONFLICT,
  );
  // The daemon picks an IKE proposal by the addresses alone, and puts a new child on any IKE SA that it has.
  refuse(
    conflictingTunnels(runnable, pathOf, ({ connection }) => JSON.stringify(ikeSettings(connection)), isInUse),
    POLICY_CONFLICT,
  );

  const peersUp = new Set([...carrying].map(peerOfConn));
  const sections = new Map<string, string>();
  const candidates = runnable.map((tunnel) => {
    const { connection } = tunnel;
    const settings = childSettings(connection);
    const connName = connNamer(salt, tunnel);
    // INITIAL_CONTACT makes the peer drop the SAs that it had with this gateway before a move or a crash. It would drop
    // live SAs too, so it is not sent if another conn to the peer is up, nor in IKEv1, where it would be sent again
    // whenever the IKE SA is replaced.
    const first = connection.ike.version === 'v2' && !peersUp.has(connPeerName(salt, tunnel));
    const initialContact = { 'initial-contact': first ? 'yes' : 'no' };
    const pairs = connection.traffic.local_cidrs.flatMap((local) =>
      connection.traffic.peer_cidrs.map((cidr): Pair => {
        const conn = connName({ local, peer: cidr });
        const subnets: Settings = settings.type === 'tunnel' ? { leftsubnet: local, rightsubnet: cidr } : {};
        sections.set(
          conn,
          section(`conn ${conn}`, { ...peerSettings(tunnel), ...subnets, ...settings, ...initialContact }),
        );
        return { local, peer: cidr, conn };
      }),
    );
    return { ...tunnel, pairs };
  });

  const mayCarry = carriers(
    candidates.flatMap(({ pairs }) => pairs),
    carrying,
  );
  const tunnels = candidates.map((candidate): PlannedTunnel => {
    const pairs = candidate.pairs.filter(mayCarry);
    return { ...candidate, pairs, shadowed: pairs.length < candidate.pairs.length };
  });
  const kept = new Set(tunnels.flatMap(({ pairs }) => pairs.map(({ conn }) => conn)));
  const entries = runnable.map(({ localId, peerId, connection }) =>
    secretEntry(localId, peerId, connection.authentication.psk),
  );
  return {
    tunnels,
    refused,
    conns: new Map([...sections].filter(([name]) => kept.has(name))),
    secrets: [...new Set(entries)].join(''),
  };
}

/**
 * The daemon can install a subnet pair only once. So the conn that has it up keeps it, and until one has, all may try.
 */
function carriers(pairs: readonly Pair[], carrying: ReadonlySet<string>): (pair: Pair) => boolean {
  const holders = new Map(pairs.filter(({ conn }) => carrying.has(conn)).map((pair) => [pairKey(pair), pair.conn]));
  return (pair) => (holders.get(pairKey(pair)) ?? pair.conn) === pair.conn;
}

type Settings = Readonly<Record<string, string | number>>;

export function section(heading: string, settings: Settings): string {
  return [heading, ...Object.entries(settings).map(([key, value]) => `\t${key}=${value}`), ''].join('\n');
}

function pathOf({ localAddress, peerAddress, connection }: Tunnel): string {
  return `${localAddress} ${peerAddress} ${connection.ike.version}`;
}

function ikeSettings(connection: TunnelSpec): Settings {
  const { ike } = connection;
  const v1 = ike.version === 'v1';
  return {
    ikev2: v1 ? 'no' : 'yes',
    aggressive: v1 && ike.mode === 'aggressive' ? 'yes' : 'no',
    ike: ikeProposal(policiesOf(connection).ikepolicy),
  };
}

function peerSettings({ connection, localAddress, peerAddress, localId, peerId }: Tunnel): Settings {
  return {
    ...ikeSettings(connection),
    left: localAddress,
    right: peerAddress,
    leftid: identityWord(localId),
    rightid: identityWord(peerId),
    authby: 'secret',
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

/** In IKEv2 a dead peer is noticed when retransmissions run out. */
function dpdSettings(connection: TunnelSpec): Settings {
  if (!probesPeer(connection.dpd)) return { 'retransmit-timeout': MIN_TIMEOUT_SECONDS };
  const dpddelay = connection.dpd.interval;
  return connection.ike.version === 'v1'
    ? { dpddelay, dpdtimeout: connection.dpd.timeout }
    : { dpddelay, 'retransmit-timeout': Math.ceil(dpdResponseTimeout(connection)) };
}
