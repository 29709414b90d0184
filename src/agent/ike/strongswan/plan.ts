/**
 * Turns tunnels into the keys and configurations that charon is given. Pure. `../sa-names.ts` names them, and a setting
 * that is added here alone closes no SA.
 *
 * A responder picks one configuration for a pair of addresses and identities, and looks for children only there. So
 * connections to one peer share a configuration, `ike-<peer>-<timers>`. Where they differ only in timers they have one
 * each, and each also lists the other's children. That does not work in IKEv1, where a peer takes a second IKE SA for
 * the replacement of the first. There the timers of the IKE SA that is up, or else those with the shortest DPD timeout,
 * hold for all.
 */
import type { TunnelSpec } from '../../../contract/tunnel-spec.js';
import {
  ahProposal,
  espProposal,
  identityText,
  ikeProposal,
  MAX_SINGLE_PAIRS,
} from '../../../ipsec/render/strongswan.js';
import type { EspBackend } from '../../../linux/kernel.js';
import { probesPeer } from '../../../model/connection-rules.js';
import type { Down } from '../../../model/status.js';
import { groupBy } from '../../../runtime/group-by.js';
import type { Message } from '../../../wire/vici/message.js';
import type { Tunnel } from '../engine.js';
import { conflictingTunnels, identitiesOf, KEY_CONFLICT, pairKey } from '../planning.js';
import { childName, ikeName, keyName, peerOfIke, timersOfIke } from '../sa-names.js';

/**
 * These settings bring a tunnel back even while no agent runs. They are for kernel ESP only. In user space a trap
 * starts nothing, and a restart without a trap is unsafe: strongSwan 5.9.8 may give the child's reqid to another child
 * meanwhile, and then sends the packets of both to one peer.
 */
const TRAP_AND_RESTART = { start_action: 'trap', dpd_action: 'restart' } as const;

export interface Pair {
  readonly local: string;
  readonly peer: string;
  /** The child that carries this pair alone, if there is one. */
  readonly child: string | undefined;
}

export interface PlannedTunnel extends Tunnel {
  readonly ike: string;
  /** The child that carries every pair; IKEv1 has none. */
  readonly combinedChild: string | undefined;
  readonly pairs: readonly Pair[];
  readonly children: Readonly<Record<string, Message>>;
  /** Of all children for this peer, those that differ from another only in name. Equal ones have the same number. */
  readonly duplicates?: ReadonlyMap<string, number>;
}

export interface Plan {
  readonly tunnels: readonly PlannedTunnel[];
  readonly refused: ReadonlyMap<string, Down>;
  /** The messages for `load-shared` and `load-conn`, by name. */
  readonly keys: ReadonlyMap<string, Message>;
  readonly connections: ReadonlyMap<string, Message>;
}

export interface PlanInputs {
  readonly esp: EspBackend;
  /** The secret that keys the names. */
  readonly salt: string;
  /** The names of the keys and configurations that the daemon has. */
  readonly loaded: ReadonlySet<string>;
  /** For each child SA that is up, the name of its IKE SA's configuration. */
  readonly parents?: ReadonlyMap<string, string>;
  /** By connection id, the subnet pairs that it leaves to an older connection. */
  readonly shadowedPairs?: ReadonlyMap<string, ReadonlySet<string>>;
}

export function makePlan(wanted: readonly Tunnel[], inputs: PlanInputs): Plan {
  const { salt, loaded, parents } = inputs;
  const keyOf = (tunnel: Tunnel): string => keyName(salt, tunnel);
  // The daemon finds a key by identities alone, so it can hold only one for each pair of them.
  const conflicting = conflictingTunnels(wanted, identitiesOf, keyOf, (tunnel) => loaded.has(keyOf(tunnel)));
  const refused = new Map(conflicting.map(({ connection }) => [connection.id, KEY_CONFLICT]));
  const candidates = wanted
    .filter(({ connection }) => !refused.has(connection.id))
    .map((tunnel) => planTunnel(tunnel, inputs));

  const tunnels: PlannedTunnel[] = [];
  const connections = new Map<string, Message>();
  for (const group of groupBy(candidates, ({ ike }) => peerOfIke(ike)).values()) {
    const siblings = group.filter(({ pairs }) => pairs.length > 0);
    const children: Record<string, Message> = Object.assign({}, ...siblings.map((sibling) => sibling.children));
    const sharedInV1 =
      Object.keys(children).flatMap((child) => parents?.get(child) ?? [])[0] ??
      siblings.toSorted((a, b) => dpdTimeoutOf(a) - dpdTimeoutOf(b))[0]?.ike;
    const duplicates = siblings.length > 1 ? findDuplicates(children) : undefined;
    for (const sibling of siblings) {
      const ike = (sibling.connection.ike.version === 'v1' && sharedInV1) || sibling.ike;
      tunnels.push({ ...sibling, ike, duplicates });
      connections.set(ike, { ...peerSettings(sibling), ...timerSettings(ike), children });
    }
  }

  const keys = new Map<string, Message>();
  for (const sharing of groupBy(tunnels, (tunnel) => identityText(tunnel.peerId).toLowerCase()).values()) {
    // The daemon accepts any key that names either identity, so ours is named only to tell two keys apart.
    const ambiguous = new Set(sharing.map((tunnel) => tunnel.connection.authentication.psk)).size > 1;
    for (const tunnel of sharing) {
      const id = keyOf(tunnel);
      const owners = (ambiguous ? [tunnel.peerId, tunnel.localId] : [tunnel.peerId]).map(identityText);
      keys.set(id, { id, type: 'IKE', data: tunnel.connection.authentication.psk, owners });
    }
  }

  return { tunnels, refused, keys, connections };
}

/**
 * The daemon makes no second SA for a child that equals one that is up, whatever its name, and as a responder it picks
 * only one of them. So one SA must count for both connections. Heat has two such whenever it replaces a connection.
 */
function findDuplicates(children: Readonly<Record<string, Message>>): Map<string, number> {
  const groups = [...groupBy(Object.keys(children), (name) => JSON.stringify(children[name])).values()];
  return new Map(groups.flatMap((names, number) => (names.length > 1 ? names.map((name) => [name, number]) : [])));
}

/** The name of the tunnel's child that an SA of this name serves, if it serves one. */
export function childServedBy({ children, duplicates }: PlannedTunnel, saName: string): string | undefined {
  if (Object.hasOwn(children, saName)) return saName;
  const number = duplicates?.get(saName);
  return number === undefined ? undefined : Object.keys(children).find((name) => duplicates?.get(name) === number);
}

function dpdTimeoutOf({ connection: { dpd } }: Tunnel): number {
  return probesPeer(dpd) ? dpd.timeout : Number.MAX_VALUE;
}

function planTunnel(tunnel: Tunnel, { salt, esp, shadowedPairs }: PlanInputs): PlannedTunnel {
  const { connection } = tunnel;
  const ike = ikeName(salt, tunnel);
  const shadowed = shadowedPairs?.get(connection.id);
  const children: Record<string, Message> = {};
  const addChild = (local: readonly string[], peer: readonly string[], trap: boolean): string => {
    const settings = { ...childSettings(connection), local_ts: local, remote_ts: peer };
    const name = childName(salt, ike, connection, local, peer);
    const trapped = trap && esp === 'kernel' && connection.initiator === 'bi-directional';
    // With a single pair, the combined child and that pair's child are the same.
    children[name] ??= trapped ? { ...settings, ...TRAP_AND_RESTART } : settings;
    return name;
  };
  const [locals, peers] = [connection.traffic.local_cidrs.toSorted(), connection.traffic.peer_cidrs.toSorted()];
  const combinedChild = connection.ike.version === 'v2' && !shadowed ? addChild(locals, peers, true) : undefined;
  const childPerPair = !combinedChild || locals.length * peers.length <= MAX_SINGLE_PAIRS;
  const pairs = locals.flatMap((local) =>
    peers
      .filter((peer) => !shadowed?.has(pairKey({ local, peer })))
      .map((peer) => ({ local, peer, child: childPerPair ? addChild([local], [peer], !combinedChild) : undefined })),
  );
  return { ...tunnel, ike, combinedChild, pairs, children };
}

function peerSettings({ connection: { ike }, localAddress, peerAddress, localId, peerId }: Tunnel): Message {
  const v1 = ike.version === 'v1';
  return {
    version: v1 ? '1' : '2',
    aggressive: v1 && ike.mode === 'aggressive' ? 'yes' : 'no',
    proposals: [ikeProposal(ike.proposals[0])],
    local_addrs: [localAddress],
    remote_addrs: [peerAddress],
    local: { auth: 'psk', id: identityText(localId) },
    remote: { auth: 'psk', id: identityText(peerId) },
    mobike: 'no',
    keyingtries: '0',
  };
}

/** An SA is rekeyed after 80 to 90% of its lifetime, and never outlives it. */
function timerSettings(ike: string): Message {
  const timers = timersOfIke(ike);
  const { rekey, margin } = splitLifetime(timers.lifetime);
  const dpd = timers.dpd ? { dpd_delay: `${timers.dpd.interval}`, dpd_timeout: `${timers.dpd.timeout}` } : {};
  return { rekey_time: `${rekey}`, over_time: `${margin}`, rand_time: `${margin}`, ...dpd };
}

/** There is no start action here. The agent initiates, because the daemon never retries after some refusals. */
function childSettings({ child }: TunnelSpec): Message {
  const { rekey, margin } = splitLifetime(child.lifetime);
  return {
    ...(child.protocol === 'ah'
      ? { ah_proposals: [ahProposal(child.proposals[0])] }
      : { esp_proposals: [espProposal(child.proposals[0])] }),
    mode: child.mode,
    rekey_time: `${rekey}`,
    life_time: `${rekey + margin}`,
    rand_time: `${margin}`,
  };
}

function splitLifetime(seconds: number): { rekey: number; margin: number } {
  const margin = Math.ceil(seconds / 10);
  return { rekey: seconds - margin, margin };
}
