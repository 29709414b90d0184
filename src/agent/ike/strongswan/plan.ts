/**
 * Turns tunnels into the keys and configurations that charon is given. Pure. `../sa-names.ts` names them, and a setting
 * that is added here alone closes no SA.
 *
 * A responder picks one configuration for a pair of addresses and identities, and looks for children only there. Many
 * peers also take a second IKE SA for the replacement of the first. So connections to one peer share a configuration,
 * `ike-<peer>-<timers>`. The timers of the IKE SA that is up, or else those with the shortest DPD timeout, hold for all.
 */
import { certificateOf, policiesOf, pskOf } from '../../../contract/tunnel-spec.js';
import { identityText, ikeProposals } from '../../../ipsec/render/strongswan.js';
import { covers, type Offer, offerOf } from '../../../model/algorithms.js';
import { probesPeer } from '../../../model/connection-rules.js';
import { identityKey } from '../../../model/identity.js';
import { type Down, down } from '../../../model/status.js';
import { groupBy } from '../../../runtime/group-by.js';
import type { Message } from '../../../wire/vici/message.js';
import { conflictingTunnels, KEY_CONFLICT } from '../credential-conflicts.js';
import type { Tunnel } from '../engine.js';
import type { KeyedTunnel } from '../key-choice.js';
import { hasPsk, identitiesOf } from '../planning.js';
import { ikeName, keyName, peerOfIke, serialOfIke, timersOfIke, withSerial } from '../sa-names.js';
import {
  authenticationRefusals,
  authenticationSettings,
  type PlannedCredentials,
  plannedCredentials,
  plannedPpks,
} from './authentication.js';
import { type ChildInputs, type Children, planChildren, splitLifetime } from './children.js';

/** vici takes 512 KiB in a message, which is never longer than the same in JSON. */
const MAX_CHILDREN_BYTES = 520_000;

const TOO_MANY_PAIRS = down(
  'unsupported_on_host',
  "The router's connections to this peer have more pairs of subnets than the IKE daemon takes; use wider CIDRs, or IKEv2.",
);

const OPEN_TO_OTHER_KEYS = down(
  'unsupported_on_host',
  'Connections of this router share a peer_id but not a psk, so their keys would also open a connection with the peer_address %any; give each peer_id one key.',
);

export interface PlannedTunnel extends KeyedTunnel, Children {
  /** The name of the configuration to initiate with. */
  readonly ike: string;
  readonly otherKey?: PlannedTunnel;
  /** For each child of another connection that differs from one of this only in name, the name of this one. */
  readonly copies?: ReadonlyMap<string, string>;
}

export interface Plan {
  /** The secret that keys the names. */
  readonly salt: string;
  readonly tunnels: readonly PlannedTunnel[];
  readonly refused: ReadonlyMap<string, Down>;
  /** The messages for `load-shared` and `load-conn`, by name. */
  readonly keys: ReadonlyMap<string, Message>;
  readonly connections: ReadonlyMap<string, Message>;
  readonly credentials: PlannedCredentials;
}

export interface PlanInputs extends ChildInputs {
  /** The names of the keys and configurations that the daemon has. */
  readonly loaded: ReadonlySet<string>;
  readonly takesCertificates?: boolean;
  /** The IKE SAs that the daemon has, in any state. */
  readonly ikeSas?: readonly { readonly name: string; readonly peerAddress: string }[];
}

export function makePlan(wanted: readonly KeyedTunnel[], inputs: PlanInputs): Plan {
  const { salt, loaded, live = [] } = inputs;
  const keyOf = (tunnel: Tunnel): string => keyName(salt, tunnel);
  // The daemon finds a key by identities alone, so it can hold only one for each pair of them.
  const isInUse = (tunnel: Tunnel): boolean => loaded.has(keyOf(tunnel));
  const conflicting = conflictingTunnels(wanted.filter(hasPsk), identitiesOf, keyOf, isInUse);
  const refused = new Map(conflicting.map(({ connection }) => [connection.id, KEY_CONFLICT]));
  const accepted = (): KeyedTunnel[] => wanted.filter(({ connection }) => !refused.has(connection.id));
  for (const { connection } of exposingAnyPeers(accepted().filter(hasPsk), isInUse))
    refused.set(connection.id, OPEN_TO_OTHER_KEYS);
  for (const [id, why] of authenticationRefusals(accepted(), inputs)) refused.set(id, why);
  const candidates = accepted().map((tunnel) => planTunnel(tunnel, inputs));

  const parents = new Map(live.map(({ name, ike }) => [name, ike]));
  const parentOf = ({ childNames, inherited }: PlannedTunnel): string | undefined =>
    parents.get(childNames.concat(inherited).find((child) => parents.has(child)) ?? '');
  const anyPeers = anyPeerOffers(candidates);
  const tunnels: PlannedTunnel[] = [];
  const connections = new Map<string, Message>();
  for (const group of groupBy(candidates, ({ ike }) => peerOfIke(ike)).values()) {
    const tooMany = beyondOneMessage(group, (tunnel) => parentOf(tunnel) !== undefined);
    for (const { connection } of tooMany) refused.set(connection.id, TOO_MANY_PAIRS);
    const siblings = group.filter((tunnel) => tunnel.pairs.length > 0 && !tooMany.includes(tunnel));
    const [strictest] = siblings.toSorted((a, b) => dpdTimeoutOf(a) - dpdTimeoutOf(b));
    if (!strictest) continue;
    const ike = siblings.flatMap((tunnel) => parentOf(tunnel) ?? [])[0] ?? distinctName(strictest, inputs);
    const children: Children['children'] =
      siblings.length === 1 ? strictest.children : Object.assign({}, ...siblings.map((each) => each.children));
    const equal = siblings.length > 1 ? equalChildren(children) : [];
    tunnels.push(...siblings.map((sibling) => ({ ...sibling, ike, copies: copiesFor(sibling, equal) })));
    connections.set(ike, { ...peerSettings(strictest, anyPeers), ...settingsInName(ike), children });
  }

  const keys = new Map(plannedPpks(tunnels, salt));
  for (const sharing of groupBy(tunnels.filter(hasPsk), (tunnel) =>
    identityText(tunnel.peerId).toLowerCase(),
  ).values()) {
    // The daemon accepts any key that names either identity, so ours is named only to tell two keys apart.
    const ambiguous = new Set(sharing.map((tunnel) => pskOf(tunnel.connection))).size > 1;
    for (const tunnel of sharing) {
      const id = keyOf(tunnel);
      const owners = (ambiguous ? [tunnel.peerId, tunnel.localId] : [tunnel.peerId]).map(identityText);
      keys.set(id, { id, type: 'IKE', data: pskOf(tunnel.connection), owners });
    }
  }

  return { salt, tunnels, refused, keys, connections, credentials: plannedCredentials(tunnels) };
}

/**
 * Returns the tunnels that must be refused so that no peer can pass for a `%any` peer.
 *
 * If one peer identity has several keys, each key also names our identity, and the daemon accepts a key that names
 * either end. Those keys would then open any `%any` tunnel with that identity, as it has no address to check. So either
 * the peer's further keys or the `%any` tunnels must go. What is in use stays, or else the oldest.
 */
function exposingAnyPeers(tunnels: readonly Tunnel[], isInUse: (tunnel: Tunnel) => boolean): Tunnel[] {
  const anyPeers = tunnels.filter(({ connection }) => connection.peer.type === 'any');
  if (anyPeers.length === 0) return [];
  const idsOf = ({ localId, peerId }: Tunnel): string[] => [localId, peerId].map(identityKey);
  const secretOf = ({ connection }: Tunnel): string => pskOf(connection) ?? '';
  const peerOf = ({ peerId }: Tunnel): string => identityKey(peerId);
  return [...groupBy(tunnels, peerOf).values()].flatMap((group) => {
    const further = conflictingTunnels(group, peerOf, secretOf, isInUse);
    if (further.length === 0) return [];
    const named = new Set(group.flatMap(idsOf));
    const exposed = anyPeers.filter((tunnel) => idsOf(tunnel).some((id) => named.has(id)));
    const conflicting = tunnels.filter((tunnel) => further.includes(tunnel) || exposed.includes(tunnel));
    const winner = conflicting.find(isInUse) ?? conflicting[0];
    return winner && exposed.includes(winner) ? further : exposed;
  });
}

function planTunnel({ otherKey, ...tunnel }: KeyedTunnel, inputs: PlanInputs): PlannedTunnel {
  const ike = ikeName(inputs.salt, tunnel);
  return { ...tunnel, ike, ...planChildren(tunnel, ike, inputs), otherKey: otherKey && planTunnel(otherKey, inputs) };
}

/**
 * The daemon makes no second SA for a child that equals one that is up, whatever its name, and as a responder it picks
 * only one of them. So one SA must count for both connections. Heat has two such whenever it replaces a connection.
 */
function equalChildren(children: Readonly<Record<string, Message>>): string[][] {
  const groups = groupBy(Object.keys(children), (name) => JSON.stringify(children[name]));
  return [...groups.values()].filter((names) => names.length > 1);
}

function copiesFor({ children }: PlannedTunnel, equal: readonly (readonly string[])[]): Map<string, string> {
  return new Map(
    equal.flatMap((names) => {
      const own = names.find((name) => Object.hasOwn(children, name));
      return own ? names.filter((name) => name !== own).map((name) => [name, own] as const) : [];
    }),
  );
}

function dpdTimeoutOf({ connection: { dpd } }: Tunnel): number {
  return probesPeer(dpd) ? dpd.timeout : Number.MAX_VALUE;
}

/** The tunnels whose children do not fit in their peer's configuration. Those that are up come first, then the small. */
function beyondOneMessage(group: readonly PlannedTunnel[], isUp: (tunnel: PlannedTunnel) => boolean): PlannedTunnel[] {
  const sized = group.map((tunnel) => ({ tunnel, up: isUp(tunnel), bytes: tunnel.bytes }));
  const { chain, peer_ca = '' } = (group[0] && certificateOf(group[0].connection)) ?? {};
  let left = MAX_CHILDREN_BYTES - (chain?.length ?? 0) - peer_ca.length;
  return sized
    .sort((a, b) => Number(b.up) - Number(a.up) || a.bytes - b.bytes)
    .flatMap(({ tunnel, bytes }) => {
      if (bytes > left) return tunnel;
      left -= bytes;
      return [];
    });
}

/**
 * To initiate, the daemon reuses any IKE SA whose settings are equal, and it compares neither names nor keys. So while
 * an SA of other settings is up with the peer, a new configuration gets a serial number that makes it differ.
 */
function distinctName({ ike, peerAddress, connection }: PlannedTunnel, { loaded, ikeSas = [] }: PlanInputs): string {
  const present = [...loaded].find((name) => withSerial(name, 0) === ike);
  if (present) return present;
  // Nor does it compare the DPD timeout, which in IKEv1 it enforces itself.
  const differs = (name: string): boolean =>
    connection.ike.version === 'v1' ? withSerial(name, 0) !== ike : peerOfIke(name) !== peerOfIke(ike);
  const others = ikeSas.filter((sa) => sa.peerAddress === peerAddress && differs(sa.name));
  const taken = new Set(others.map(({ name }) => serialOfIke(name)));
  let serial = 0;
  while (taken.has(serial)) serial += 1;
  return withSerial(ike, serial);
}

interface IkeOffer {
  readonly offer: Offer;
  readonly additionalKeyExchange: string | undefined;
  readonly proposals: readonly string[];
}

function ikeOfferOf({ connection }: Tunnel): IkeOffer {
  const policies = policiesOf(connection);
  return {
    offer: offerOf(policies.ikepolicy),
    additionalKeyExchange: connection.ike.additional_key_exchange,
    proposals: ikeProposals(policies),
  };
}

/** The different offers of the `%any` tunnels, narrowest first. */
function anyPeerOffers(tunnels: readonly Tunnel[]): IkeOffer[] {
  const offers = tunnels.filter(({ connection }) => connection.peer.type === 'any').map(ikeOfferOf);
  const sizeOf = ({ offer }: IkeOffer): number => Object.values(offer).flat().length;
  return [...new Map(offers.map((each) => [each.proposals.join(), each])).values()].sort(
    (a, b) => sizeOf(a) - sizeOf(b),
  );
}

function peerSettings(tunnel: Tunnel, anyPeers: readonly IkeOffer[]): Message {
  const { connection, localAddress, peerAddress } = tunnel;
  const { ike, local, peer } = connection;
  const v1 = ike.version === 'v1';
  const own = ikeOfferOf(tunnel);
  // The daemon agrees on algorithms by any one of these configurations, before it knows whose the request is.
  const offers =
    peer.type === 'any'
      ? anyPeers.filter(
          (each) => each.additionalKeyExchange === own.additionalKeyExchange && covers(own.offer, each.offer),
        )
      : [own];
  const everyAddress = [local.external_v4_ip ?? [], local.external_v6_ip ?? []].flat();
  return {
    version: v1 ? '1' : '2',
    aggressive: v1 && ike.mode === 'aggressive' ? 'yes' : 'no',
    proposals: [...new Set(offers.flatMap(({ proposals }) => proposals))],
    local_addrs: peer.type === 'any' ? everyAddress : [localAddress],
    remote_addrs: [peerAddress],
    ...authenticationSettings(tunnel),
    mobike: 'no',
  };
}

/**
 * As good as 0, which means no limit. A serial number is added to it, to make a configuration differ (`distinctName`).
 */
const ENDLESS_TRIES = 1_000_000_000;

function settingsInName(ike: string): Message {
  const [timers, serial] = [timersOfIke(ike), serialOfIke(ike)];
  const { rekey, margin } = splitLifetime(timers.lifetime);
  const dpd = timers.dpd ? { dpd_delay: `${timers.dpd.interval}`, dpd_timeout: `${timers.dpd.timeout}` } : {};
  const keyingtries = `${serial && ENDLESS_TRIES + serial}`;
  return { keyingtries, rekey_time: `${rekey}`, over_time: `${margin}`, rand_time: `${margin}`, ...dpd };
}
