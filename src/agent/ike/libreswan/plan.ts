/**
 * Turns tunnels into what the daemon is given: a `conn` for each pair of subnets, and the keys. Pure.
 *
 * A conn is named `<peer>-<pair>-<rest>`, each a keyed digest of those settings. So what is loaded is out of date
 * precisely when its name is not in the plan, and an agent that adopts a daemon needs no memory of the past.
 */

import type { TunnelSpec } from '../../../contract/tunnel-spec.js';
import { policiesOf } from '../../../contract/tunnel-spec.js';
import {
  canRender,
  childProposal,
  identityWord,
  ikeProposal,
  MAX_LIFETIME_SECONDS,
  secretEntry,
} from '../../../ipsec/render/libreswan.js';
import { probesPeer } from '../../../model/connection-rules.js';
import { type Down, down } from '../../../model/status.js';
import type { SubnetPair, Tunnel } from '../engine.js';
import { digester, dpdPatience, identitiesOf, KEY_CONFLICT, outvoted, pairKey } from '../planning.js';

const LEAST_PATIENCE_SECONDS = 60;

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

export interface Surroundings {
  readonly salt: string;
  /** The names of the conns that the daemon has, and of those that carry traffic. */
  readonly loaded: ReadonlySet<string>;
  readonly carrying: ReadonlySet<string>;
}

/** Conns with the same one share an IKE SA. */
export const peerOf = (conn: string): string => conn.split('-')[0] ?? '';
export const selectorsOf = (conn: string): string => conn.split('-')[1] ?? '';

const UNSPELLABLE = down(
  'unsupported_on_host',
  'Libreswan cannot use this local_id or peer_id; use an address, a name, an e-mail address, a DN or a keyid.',
);

const POLICY_CONFLICT = down(
  'unsupported_on_host',
  'Another connection of this router has the same peer_address but other IKE algorithms, which Libreswan cannot keep apart; use one IKE policy.',
);

export function makePlan(wanted: readonly Tunnel[], { salt, loaded, carrying }: Surroundings): Plan {
  const digest = digester(salt);
  const refused = new Map<string, Down>();
  let runnable = wanted;
  const refuse = (tunnels: readonly Tunnel[], why: Down): void => {
    for (const { connection } of tunnels) refused.set(connection.id, why);
    runnable = runnable.filter(({ connection }) => !refused.has(connection.id));
  };
  refuse(
    wanted.filter(({ localId, peerId }) => !canRender(localId) || !canRender(peerId)),
    UNSPELLABLE,
  );
  // A name must start with a letter.
  const peerName = (tunnel: Tunnel): string => `p${digest(peerSettings(tunnel), tunnel.connection.authentication.psk)}`;
  const peersInUse = new Set([...loaded].map(peerOf));
  const isInUse = (tunnel: Tunnel): boolean => peersInUse.has(peerName(tunnel));
  refuse(
    outvoted(runnable, identitiesOf, ({ connection }) => connection.authentication.psk, isInUse),
    KEY_CONFLICT,
  );
  // The daemon picks an IKE proposal by the addresses alone, and puts a new child on any IKE SA that it has.
  refuse(
    outvoted(runnable, pathOf, ({ connection }) => JSON.stringify(ikeSettings(connection)), isInUse),
    POLICY_CONFLICT,
  );

  const peersUp = new Set([...carrying].map(peerOf));
  const sections = new Map<string, string>();
  const wishes = runnable.map((tunnel) => {
    const { connection } = tunnel;
    const settings = childSettings(connection);
    const [peer, rest] = [peerName(tunnel), digest(settings)];
    // Makes the peer drop what it had with this gateway before a move or a crash. It would drop live SAs too: a
    // neighbour's, or in IKEv1 our own, whenever the IKE SA is replaced.
    const first = connection.ike.version === 'v2' && !peersUp.has(peer);
    const greeting = { 'initial-contact': first ? 'yes' : 'no' };
    const pairs = connection.traffic.local_cidrs.flatMap((local) =>
      connection.traffic.peer_cidrs.map((cidr): Pair => {
        const conn = `${peer}-${digest(local, cidr)}-${rest}`;
        const subnets: Settings = settings.type === 'tunnel' ? { leftsubnet: local, rightsubnet: cidr } : {};
        sections.set(conn, section(`conn ${conn}`, { ...peerSettings(tunnel), ...subnets, ...settings, ...greeting }));
        return { local, peer: cidr, conn };
      }),
    );
    return { ...tunnel, pairs };
  });

  const mayCarry = carriers(
    wishes.flatMap(({ pairs }) => pairs),
    carrying,
  );
  const tunnels = wishes.map((wish): PlannedTunnel => {
    const pairs = wish.pairs.filter(mayCarry);
    return { ...wish, pairs, shadowed: pairs.length < wish.pairs.length };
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

/** The daemon installs a pair of subnets once. So whichever conn has it up keeps it, and until then all may try. */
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

function ikeSettings({ ike }: TunnelSpec): Settings {
  const v1 = ike.version === 'v1';
  return {
    ikev2: v1 ? 'no' : 'yes',
    aggressive: v1 && ike.mode === 'aggressive' ? 'yes' : 'no',
    ike: ikeProposal(ike.proposals[0]),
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
    // The agent makes the routes, once, rather than a shell script for every SA.
    leftupdown: '%disabled',
    // Unused, but the daemon refuses two ways to one peer CIDR unless their next hops agree.
    leftnexthop: localAddress,
  };
}

/** An SA is replaced before the last tenth of the shorter of the two lifetimes. */
function childSettings(connection: TunnelSpec): Settings {
  const {
    child: { mode, protocol },
    initiator,
  } = connection;
  const [ike, child] = [connection.ike, connection.child].map(({ lifetime }) =>
    Math.min(lifetime, MAX_LIFETIME_SECONDS),
  ) as [number, number];
  return {
    type: mode,
    phase2: protocol,
    [protocol]: childProposal(policiesOf(connection)),
    pfs: 'yes',
    ikelifetime: ike,
    salifetime: child,
    rekeymargin: Math.ceil(Math.min(ike, child) / 10),
    rekeyfuzz: '100%',
    ...dpdSettings(connection),
    // So that a tunnel comes back even while no agent runs.
    dpdaction: initiator === 'bi-directional' ? 'restart' : 'clear',
  };
}

/** In IKEv2 a dead peer is noticed when retransmissions run out. */
function dpdSettings(connection: TunnelSpec): Settings {
  if (!probesPeer(connection.dpd)) return { 'retransmit-timeout': LEAST_PATIENCE_SECONDS };
  const dpddelay = connection.dpd.interval;
  return connection.ike.version === 'v1'
    ? { dpddelay, dpdtimeout: connection.dpd.timeout }
    : { dpddelay, 'retransmit-timeout': Math.ceil(dpdPatience(connection)) };
}
