/**
 * Plans the child SAs of one tunnel. Pure.
 *
 * IKEv2 asks for one SA that covers all the subnet pairs, and has one for each pair too, for peers that take only one pair
 * at a time. IKEv1 has only the latter.
 */
import { policiesOf, type TunnelSpec } from '../../../contract/tunnel-spec.js';
import { childProposals, MAX_SINGLE_PAIRS } from '../../../ipsec/render/strongswan.js';
import { selectorLists } from '../../../ipsec/selectors.js';
import type { EspBackend } from '../../../linux/kernel.js';
import { offerOf, type Pfs } from '../../../model/algorithms.js';
import type { Message } from '../../../wire/vici/message.js';
import type { Tunnel } from '../engine.js';
import { pairKey } from '../planning.js';
import { childName, connectionIdOfChild, withTurn } from '../sa-names.js';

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
  /** The child that carries it together with other pairs, if there is one. */
  readonly combined: string | undefined;
}

export interface Children {
  readonly pairs: readonly Pair[];
  /** The settings of each child, by name. */
  readonly children: Readonly<Record<string, Message>>;
  /** Children that are up and still right, though they lack CIDRs that the connection has gained since. */
  readonly inherited: readonly string[];
  /** In IKEv1 with several values of `pfs`: which of them to offer now. Each child then has a copy with only that one. */
  readonly turn: number | undefined;
}

/** A child SA that carries traffic. */
export interface LiveChild {
  readonly name: string;
  /** The name of its IKE SA's configuration. */
  readonly ike: string;
  readonly local: readonly string[];
  readonly peer: readonly string[];
}

export interface ChildInputs {
  readonly esp: EspBackend;
  /** The secret that keys the names. */
  readonly salt: string;
  readonly live?: readonly LiveChild[];
  /** By connection id, the subnet pairs that it leaves to an older connection. */
  readonly shadowedPairs?: ReadonlyMap<string, ReadonlySet<string>>;
  /** By connection id, how often the peer has refused the algorithms since the tunnel was last up. */
  readonly refusals?: ReadonlyMap<string, number>;
}

/** `ike` is the tunnel's `ikeName`. */
export function planChildren({ connection }: Tunnel, ike: string, inputs: ChildInputs): Children {
  const { salt, esp, live = [], shadowedPairs, refusals } = inputs;
  const shadowed = shadowedPairs?.get(connection.id);
  const { groups } = offerOf(policiesOf(connection).ipsecpolicy);
  const initiates = connection.initiator === 'bi-directional';
  // A quick mode request has one group, or none.
  const inTurn = connection.ike.version === 'v1' && groups.length > 1;
  const turn = inTurn ? (refusals?.get(connection.id) ?? 0) % groups.length : undefined;
  const common = childSettings(connection, esp);
  const ofTurn = turn === undefined ? common : childSettings(connection, esp, groups[turn]);

  const children: Record<string, Message> = {};
  const add = (local_ts: readonly string[], remote_ts: readonly string[], trap: boolean): string => {
    const name = childName(salt, ike, connection, local_ts, remote_ts);
    // With a single pair, the combined child and that pair's child are the same.
    children[name] ??= {
      ...common,
      local_ts,
      remote_ts,
      ...(trap && initiates && esp === 'kernel' && TRAP_AND_RESTART),
    };
    // A responder takes the first child whose selectors fit, so this one comes second.
    if (turn !== undefined) children[withTurn(name, turn)] = { ...ofTurn, local_ts, remote_ts };
    return name;
  };
  const [locals, peers] = [connection.traffic.local_cidrs.toSorted(), connection.traffic.peer_cidrs.toSorted()];
  const combines = connection.ike.version === 'v2' && !shadowed;
  const childPerPair = !combines || locals.length * peers.length <= MAX_SINGLE_PAIRS;
  const pairs = selectorLists(locals, peers).flatMap((lists) => {
    const combined = combines ? add(lists.local, lists.peer, true) : undefined;
    return lists.local.flatMap((local) =>
      lists.peer
        .filter((peer) => !shadowed?.has(pairKey({ local, peer })))
        .map((peer) => ({ local, peer, combined, child: childPerPair ? add([local], [peer], !combines) : undefined })),
    );
  });

  const isInherited = ({ name, local, peer }: LiveChild): boolean =>
    connectionIdOfChild(name) === connection.id &&
    !Object.hasOwn(children, name) &&
    local.every((cidr) => locals.includes(cidr)) &&
    peer.every((cidr) => peers.includes(cidr)) &&
    name === childName(salt, ike, connection, local.toSorted(), peer.toSorted());
  return { pairs, children, turn, inherited: combines ? live.filter(isInherited).map(({ name }) => name) : [] };
}

/** There is no start action here. The agent initiates, because the daemon never retries after some refusals. */
function childSettings(connection: TunnelSpec, esp: EspBackend, only?: Pfs): Message {
  const { child, device } = connection;
  const { rekey, margin } = splitLifetime(child.lifetime);
  return {
    [child.protocol === 'ah' ? 'ah_proposals' : 'esp_proposals']: childProposals(policiesOf(connection), only),
    mode: child.mode,
    rekey_time: `${rekey}`,
    life_time: `${rekey + margin}`,
    rand_time: `${margin}`,
    ...(device !== undefined && esp === 'kernel' && { if_id_in: `${device}`, if_id_out: `${device}` }),
  };
}

/** An SA is rekeyed after 80 to 90% of its lifetime, and never outlives it. */
export function splitLifetime(seconds: number): { rekey: number; margin: number } {
  const margin = Math.ceil(seconds / 10);
  return { rekey: seconds - margin, margin };
}
