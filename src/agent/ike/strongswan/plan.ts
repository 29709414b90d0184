/**
 * Turns tunnels into what the daemon is given. Pure.
 *
 * Everything is named after a keyed digest of its settings. A change therefore gives new names to exactly the
 * things that it affects, and an SA is out of date precisely when its name is no longer in the plan. That needs
 * no memory of the past, so an agent that adopts a daemon works the same way as one that started it.
 *
 * A responder picks one configuration for a pair of addresses and identities, and finds children only there.
 * So connections to one peer share a configuration, `ike-<peer>-<timers>`. Where they differ only in timers they
 * have one each, and each also lists the other's children. Not so in IKEv1, where a peer takes a second IKE SA for
 * the successor of the first: there the timers of the SA that is up, or else the strictest, hold for all.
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
import { type Digest, digester, identitiesOf, KEY_CONFLICT, outvoted, pairKey } from '../planning.js';

/**
 * Brings a tunnel back even while no agent runs. In user space a trap starts nothing, and a restart without one is
 * unsafe: strongSwan 5.9.8 may give the child's reqid to another meanwhile, and then sends both's packets to one peer.
 */
const SELF_STARTING = { start_action: 'trap', dpd_action: 'restart' } as const;

export interface Pair {
  readonly local: string;
  readonly peer: string;
  /** The child that carries this pair alone, if there is one. */
  readonly child: string | undefined;
}

export interface PlannedTunnel extends Tunnel {
  readonly ike: string;
  /** The child that carries every pair; IKEv1 has none. */
  readonly wholeChild: string | undefined;
  readonly pairs: readonly Pair[];
  readonly children: Readonly<Record<string, Message>>;
}

export interface Plan {
  readonly tunnels: readonly PlannedTunnel[];
  readonly refused: ReadonlyMap<string, Down>;
  /** The messages for `load-shared` and `load-conn`, by name. */
  readonly keys: ReadonlyMap<string, Message>;
  readonly connections: ReadonlyMap<string, Message>;
}

export interface Surroundings {
  readonly esp: EspBackend;
  /** Keeps names, which are logged, from being a way to guess keys. */
  readonly salt: string;
  /** The names of the keys and configurations that the daemon has. */
  readonly loaded: ReadonlySet<string>;
  /** For each child that is up, the configuration of its IKE SA. */
  readonly parents?: ReadonlyMap<string, string>;
  /** By connection id, the pairs that it is not to carry. */
  readonly yielded?: ReadonlyMap<string, ReadonlySet<string>>;
}

/** The part of a configuration's name that stays the same when only its timers change. */
export function peerOf(ikeName: string): string {
  return ikeName.replace(/-[^-]*$/, '');
}

export function connectionOf(childName: string): string {
  return childName.slice(0, childName.lastIndexOf('-'));
}

export function makePlan(wanted: readonly Tunnel[], surroundings: Surroundings): Plan {
  const { esp, salt, loaded, parents, yielded } = surroundings;
  const digest = digester(salt);
  const keyName = (tunnel: Tunnel): string =>
    `key-${digest(identitiesOf(tunnel), tunnel.connection.authentication.psk)}`;
  // The daemon finds a key by identities alone.
  const losers = outvoted(wanted, identitiesOf, keyName, (tunnel) => loaded.has(keyName(tunnel)));
  const refused = new Map(losers.map(({ connection }) => [connection.id, KEY_CONFLICT]));
  const runnable = wanted.filter(({ connection }) => !refused.has(connection.id));

  const tunnels: PlannedTunnel[] = [];
  const connections = new Map<string, Message>();
  for (const [peer, siblings] of groupBy(runnable, (tunnel) =>
    digest(peerSettings(tunnel), tunnel.connection.authentication.psk),
  )) {
    const wishes = siblings
      .map((tunnel) =>
        planTunnel(
          tunnel,
          `ike-${peer}-${timersOf(tunnel.connection)}`,
          digest,
          esp,
          yielded?.get(tunnel.connection.id),
        ),
      )
      .filter(({ pairs }) => pairs.length > 0);
    const children: Record<string, Message> = Object.assign({}, ...wishes.map((wish) => wish.children));
    const patience = ({ connection }: Tunnel): number =>
      probesPeer(connection.dpd) ? connection.dpd.timeout : Number.MAX_VALUE;
    const shared =
      Object.keys(children).flatMap((child) => parents?.get(child) ?? [])[0] ??
      wishes.toSorted((a, b) => patience(a) - patience(b))[0]?.ike;
    for (const wish of wishes) {
      const ike = (wish.connection.ike.version === 'v1' && shared) || wish.ike;
      tunnels.push({ ...wish, ike });
      connections.set(ike, { ...peerSettings(wish), ...timerSettings(ike), children });
    }
  }

  const keys = new Map<string, Message>();
  for (const sharing of groupBy(tunnels, (tunnel) => identityText(tunnel.peerId).toLowerCase()).values()) {
    // The daemon accepts any key that names either identity, so ours is named only to tell two keys apart.
    const ambiguous = new Set(sharing.map((tunnel) => tunnel.connection.authentication.psk)).size > 1;
    for (const tunnel of sharing) {
      const owners = (ambiguous ? [tunnel.peerId, tunnel.localId] : [tunnel.peerId]).map(identityText);
      keys.set(keyName(tunnel), {
        id: keyName(tunnel),
        type: 'IKE',
        data: tunnel.connection.authentication.psk,
        owners,
      });
    }
  }

  return { tunnels, refused, keys, connections };
}

function planTunnel(
  tunnel: Tunnel,
  ike: string,
  digest: Digest,
  esp: EspBackend,
  yielded?: ReadonlySet<string>,
): PlannedTunnel {
  const { connection } = tunnel;
  const children: Record<string, Message> = {};
  const addChild = (local: readonly string[], peer: readonly string[], trap: boolean): string => {
    const settings = { ...childSettings(connection), local_ts: local, remote_ts: peer };
    const name = `${connection.id}-${digest(ike, settings, connection.initiator)}`;
    const trapped = trap && esp === 'kernel' && connection.initiator === 'bi-directional';
    // With one pair, the child for all and the child for that pair are one.
    children[name] ??= trapped ? { ...settings, ...SELF_STARTING } : settings;
    return name;
  };
  const [locals, peers] = [connection.traffic.local_cidrs.toSorted(), connection.traffic.peer_cidrs.toSorted()];
  const wholeChild = connection.ike.version === 'v2' && !yielded ? addChild(locals, peers, true) : undefined;
  const eachAlone = !wholeChild || locals.length * peers.length <= MAX_SINGLE_PAIRS;
  const pairs = locals.flatMap((local) =>
    peers
      .filter((peer) => !yielded?.has(pairKey({ local, peer })))
      .map((peer) => ({ local, peer, child: eachAlone ? addChild([local], [peer], !wholeChild) : undefined })),
  );
  return { ...tunnel, ike, wholeChild, pairs, children };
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

/** Spelt out in a configuration's name, so that they can be kept after the connection that asked for them has gone. */
function timersOf(connection: TunnelSpec): string {
  const { ike, dpd } = connection;
  return [ike.lifetime, ...(probesPeer(dpd) ? [dpd.interval, dpd.timeout] : [])].join('_');
}

/** An SA is replaced after 80 to 90% of its lifetime, and never outlives it. */
function timerSettings(ikeName: string): Message {
  const [lifetime, dpd_delay, dpd_timeout] = ikeName.slice(peerOf(ikeName).length + 1).split('_');
  const { rekey, margin } = splitLifetime(Number(lifetime));
  const dpd = dpd_delay && dpd_timeout ? { dpd_delay, dpd_timeout } : {};
  return { rekey_time: `${rekey}`, over_time: `${margin}`, rand_time: `${margin}`, ...dpd };
}

/** The agent initiates, as the daemon gives up for good on some refusals. */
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
