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
import { RecentMap } from '../../../runtime/recent-map.js';
import type { Message } from '../../../wire/vici/message.js';
import type { Tunnel } from '../engine.js';
import { pairKey } from '../planning.js';
import { childNamer, connectionIdOfChild, withPfsIndex } from '../sa-names.js';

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
  /** The keys of `children`, and its length in JSON. Both take long to work out for a large tunnel. */
  readonly childNames: readonly string[];
  readonly bytes: number;
  /** The names of the pairs' children as one text, which changes whenever the tunnel needs other SAs. */
  readonly joinedNames: string;
  /** Children that are up and still right, though they lack CIDRs that the connection has gained since. */
  readonly inherited: readonly string[];
  /** In IKEv1 with several values of `pfs`: which of them to offer now. Each child then has a copy with only that one. */
  readonly pfsIndex: number | undefined;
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

/** All that a tunnel's children are made from. */
interface Settings extends Pick<ChildInputs, 'esp' | 'salt'> {
  readonly connection: TunnelSpec;
  readonly ike: string;
  readonly pfsIndex: number | undefined;
  readonly shadowed: ReadonlySet<string> | undefined;
}

type AllChildren = Omit<Children, 'inherited'>;

/**
 * Every event of the daemon has its gateway planned again, and a tunnel may have a thousand children. So they are kept for
 * as long as its spec is. One tunnel is planned in up to four ways at once: with each key, and with or without shadowed pairs.
 */
const planned = new WeakMap<TunnelSpec['traffic'], RecentMap<AllChildren>>();
const WAYS = 4;

/** `ike` is the tunnel's `ikeName`. */
export function planChildren({ connection }: Tunnel, ike: string, inputs: ChildInputs): Children {
  const { salt, esp, live = [], shadowedPairs, refusals } = inputs;
  const shadowed = shadowedPairs?.get(connection.id);
  const { groups } = offerOf(policiesOf(connection).ipsecpolicy);
  // A quick mode request has one group, or none.
  const triesEachGroup = connection.ike.version === 'v1' && groups.length > 1;
  const pfsIndex = triesEachGroup ? (refusals?.get(connection.id) ?? 0) % groups.length : undefined;
  const all = recallChildren({ connection, ike, salt, esp, pfsIndex, shadowed });

  const { local_cidrs, peer_cidrs } = connection.traffic;
  const isInherited = ({ name, local, peer }: LiveChild): boolean =>
    connectionIdOfChild(name) === connection.id &&
    !Object.hasOwn(all.children, name) &&
    local.every((cidr) => local_cidrs.includes(cidr)) &&
    peer.every((cidr) => peer_cidrs.includes(cidr)) &&
    name === childNamer(salt, ike, connection)(local.toSorted(), peer.toSorted());
  return { ...all, inherited: combines(connection, shadowed) ? live.filter(isInherited).map(({ name }) => name) : [] };
}

function combines({ ike }: TunnelSpec, shadowed: Settings['shadowed']): boolean {
  return ike.version === 'v2' && !shadowed;
}

function recallChildren(settings: Settings): AllChildren {
  const { connection, shadowed } = settings;
  // The name of the IKE configuration stands for the keys.
  const { traffic, authentication, ppk, ...rest } = connection;
  const key = JSON.stringify({ ...settings, connection: rest, shadowed: shadowed && [...shadowed] });
  const known = planned.get(traffic) ?? new RecentMap<AllChildren>(WAYS);
  const children = known.get(key) ?? makeChildren(settings);
  planned.set(traffic, known.set(key, children));
  return children;
}

function makeChildren({ connection, ike, salt, esp, pfsIndex, shadowed }: Settings): AllChildren {
  const { groups } = offerOf(policiesOf(connection).ipsecpolicy);
  const initiates = connection.initiator === 'bi-directional';
  const common = childSettings(connection, esp);
  const ofOneGroup = pfsIndex === undefined ? common : childSettings(connection, esp, groups[pfsIndex]);
  const nameOf = childNamer(salt, ike, connection);

  const children: Record<string, Message> = {};
  const add = (local_ts: readonly string[], remote_ts: readonly string[], trap: boolean): string => {
    const name = nameOf(local_ts, remote_ts);
    // With a single pair, the combined child and that pair's child are the same.
    children[name] ??= {
      ...common,
      local_ts,
      remote_ts,
      ...(trap && initiates && esp === 'kernel' && TRAP_AND_RESTART),
    };
    // A responder takes the first child whose selectors fit, so this one comes second.
    if (pfsIndex !== undefined) children[withPfsIndex(name, pfsIndex)] = { ...ofOneGroup, local_ts, remote_ts };
    return name;
  };
  const [locals, peers] = [connection.traffic.local_cidrs.toSorted(), connection.traffic.peer_cidrs.toSorted()];
  const together = combines(connection, shadowed);
  const childPerPair = !together || locals.length * peers.length <= MAX_SINGLE_PAIRS;
  const pairs = selectorLists(locals, peers).flatMap((lists) => {
    const combined = together ? add(lists.local, lists.peer, true) : undefined;
    return lists.local.flatMap((local) =>
      lists.peer
        .filter((peer) => !shadowed?.has(pairKey({ local, peer })))
        .map((peer) => ({ local, peer, combined, child: childPerPair ? add([local], [peer], !together) : undefined })),
    );
  });
  const joinedNames = [...new Set(pairs.flatMap(({ combined, child }) => [combined, child]))].join();
  return {
    pairs,
    children,
    pfsIndex,
    joinedNames,
    childNames: Object.keys(children),
    bytes: JSON.stringify(children).length,
  };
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
