/**
 * Remembers which certificate each IKE SA's peer has authenticated with, so that the SA can be closed when that
 * expires, is revoked or is no longer trusted. charon checks a certificate only while it authenticates the peer.
 *
 * The daemon does not list an SA's certificate. It does keep the last 32 whose signatures it has checked in a cache. So
 * the cache is read when an SA is new, and emptied afterwards, and what was found is saved for the next agent. A
 * rekeyed SA has the certificate of the one before it.
 *
 * This fails closed. If an SA may have used either of two certificates, both must be valid. If its certificate was not
 * seen, it is negotiated again.
 */

import { z } from 'zod';
import { textOf } from '../../../ipsec/pki/bundles.js';
import { Certificate, certificatesIn } from '../../../ipsec/pki/certificate.js';
import { judgePeer, nextChange, type Trust, type Verdict } from '../../../ipsec/pki/trust.js';
import type { Identity } from '../../../model/identity.js';
import { down } from '../../../model/status.js';
import { groupBy } from '../../../runtime/group-by.js';
import { RecentMap } from '../../../runtime/recent-map.js';
import type { ViciClient } from '../../../wire/vici/client.js';
import type { Message } from '../../../wire/vici/message.js';
import { credentialsOf } from '../credentials.js';
import { peerOfIke } from '../sa-names.js';
import type { Plan } from './plan.js';
import { type IkeSa, parseSas } from './sas.js';

/** With so many in the cache it is emptied even during a handshake, before new ones begin to replace unread ones. */
const CROWDED = 12;

const UNSEEN: Verdict = {
  path: [],
  fault: down('negotiating', "The agent has not seen the peer's certificate, so the peer must authenticate again."),
};

/** The file in which the records outlast the agent. */
export interface RecordFile {
  read(): Promise<string | undefined>;
  /** False if the disk refuses. */
  write(text: string): Promise<boolean>;
}

interface Peer extends Trust {
  readonly id: Identity;
}

interface Presented {
  readonly leaves: readonly Certificate[];
  readonly intermediates: readonly Certificate[];
}

/** By the peer's part of a configuration's name, and then by the SA's SPIs. */
type Records = Map<string, ReadonlyMap<string, Presented>>;

const savedRecords = z.record(z.string(), z.record(z.string(), z.tuple([z.string(), z.string()])));

export interface Verdicts {
  /** By the id of an IKE SA. */
  readonly bySa: ReadonlyMap<string, Verdict>;
  readonly recheckInMs: number;
}

export class PeerCertificates {
  readonly #client: ViciClient;
  readonly #file: RecordFile;
  #records: Records | undefined;
  #savedText: string | undefined;
  /** The SPIs of the SAs that have last authenticated, as opposed to those that a rekey has made. */
  readonly #authenticated = new RecentMap<true>(1024);
  /** By their DER: the cache as it was last read, and the time before that. */
  #cached: [now: Map<string, Certificate>, before: Map<string, Certificate>] = [new Map(), new Map()];
  #mayHaveCached = true;

  constructor(client: ViciClient, file: RecordFile) {
    [this.#client, this.#file] = [client, file];
  }

  noteUpDown({ up, ...sas }: Message): void {
    if (up === 'yes' && this.#records?.size)
      for (const sa of parseSas([sas])) this.#authenticated.set(spisOf(sa), true);
  }

  noteLogLine({ msg }: Message): void {
    this.#mayHaveCached ||= typeof msg === 'string' && msg.startsWith('received end entity cert');
  }

  async judge(plan: Plan, sas: readonly IkeSa[], now: number): Promise<Verdicts> {
    const peers = peersOf(plan);
    const bySa = new Map<string, Verdict>();
    if (peers.size === 0) return { bySa, recheckInMs: Number.POSITIVE_INFINITY };
    const records = await this.#record(peers, sas, now);
    const inUse: Certificate[] = [];
    for (const sa of sas.filter(isUp)) {
      const [peer, presented] = [peers.get(peerOfIke(sa.name)), records.get(peerOfIke(sa.name))?.get(spisOf(sa))];
      if (!peer || !presented) continue;
      const verdicts = presented.leaves.map((leaf) => judgePeer(leaf, presented.intermediates, peer, now));
      bySa.set(sa.id, verdicts.find(({ fault }) => fault) ?? verdicts[0] ?? UNSEEN);
      inUse.push(...verdicts.flatMap(({ path }) => path));
    }
    return { bySa, recheckInMs: nextChange(inUse, now) - now };
  }

  async #record(peers: ReadonlyMap<string, Peer>, sas: readonly IkeSa[], now: number): Promise<Records> {
    const earlier = this.#records ?? recordsIn(await this.#file.read());
    const up = groupBy(sas.filter(isUp), ({ name }) => peerOfIke(name));
    const hasNew = (name: string): boolean => (up.get(name) ?? []).some((sa) => !earlier.get(name)?.has(spisOf(sa)));
    const reads = this.#mayHaveCached || [...peers.keys()].some(hasNew);
    if (reads) await this.#readCache();
    const records: Records = new Map();
    for (const [name, peer] of peers) {
      const before = earlier.get(name) ?? new Map<string, Presented>();
      const presentedBy = (sa: IkeSa): Presented =>
        // An IKEv1 SA is replaced only by authenticating again.
        sa.v1 || this.#authenticated.has(spisOf(sa)) || before.size === 0
          ? this.#ofAuthentication(peer, now)
          : this.#ofSuccessor(peer, [...before.values()], now);
      const entries = up.get(name)?.map((sa) => [spisOf(sa), before.get(spisOf(sa)) ?? presentedBy(sa)] as const);
      // A listing can miss both SAs of a rekey, so a record stays until there is another.
      records.set(name, entries ? new Map(entries) : before);
    }
    this.#records = records;
    if (reads && (await this.#save(records))) await this.#emptyCache(sas);
    return records;
  }

  /** The cache also has certificates that the daemon has refused. If it has no other, they give the reason. */
  #ofAuthentication(peer: Peer, now: number): Presented {
    const [latest, before] = [this.#candidates(peer, 0, now), this.#candidates(peer, 1, now)];
    const seen = latest.length > 0 ? latest : before;
    return merged(seen.some(({ valid }) => valid) ? seen.filter(({ valid }) => valid) : seen);
  }

  /** A rekey has made this SA, or else the peer has authenticated while no agent was listening. */
  #ofSuccessor(peer: Peer, earlier: readonly Presented[], now: number): Presented {
    return merged([...this.#candidates(peer, 0, now).filter(({ trusted }) => trusted), ...earlier]);
  }

  /** The certificates with the peer's identity, in one of the two readings of the cache. */
  #candidates(peer: Peer, reading: 0 | 1, now: number): (Presented & Record<'trusted' | 'valid', boolean>)[] {
    const intermediates = this.#cached.flatMap((each) => [...each.values()].filter(({ isCa }) => isCa));
    return [...this.#cached[reading].values()]
      .filter((leaf) => leaf.nameFor(peer.id))
      .map((leaf) => {
        const { path, fault } = judgePeer(leaf, intermediates, peer, now);
        return { leaves: [leaf], intermediates: path.slice(1, -1), trusted: path.length > 0, valid: !fault };
      });
  }

  async #readCache(): Promise<void> {
    const [before, parsed] = [this.#cached[0], new Map<string, Certificate>()];
    for (const { data } of await this.#client.list('list-certs', 'list-cert', { type: 'X509' })) {
      const certificate = before.get(`${data}`) ?? parseOrNothing(`${data}`);
      if (certificate) parsed.set(`${data}`, certificate);
    }
    this.#cached = [parsed, before];
  }

  /** A certificate that is checked between the reading and this would be lost, so it waits for handshakes to end. */
  async #emptyCache(sas: readonly IkeSa[]): Promise<void> {
    const busy = sas.some((sa) => (sa.phase === 'connecting' || sa.reauthenticating) && sa.answered);
    this.#mayHaveCached = busy && [...this.#cached[0].values()].filter(({ isCa }) => !isCa).length < CROWDED;
    if (!this.#mayHaveCached) await this.#client.command('flush-certs', { type: 'X509' });
  }

  async #save(records: Records): Promise<boolean> {
    const texts = ({ leaves, intermediates }: Presented): string[] => [leaves, intermediates].map(textOf);
    const text = JSON.stringify(
      Object.fromEntries(
        [...records].map(([peer, bySpis]) => [
          peer,
          Object.fromEntries([...bySpis].map(([spis, each]) => [spis, texts(each)])),
        ]),
      ),
    );
    if (text !== this.#savedText && (await this.#file.write(text))) this.#savedText = text;
    return text === this.#savedText;
  }
}

/** The daemon's own numbers for SAs begin again when it is restarted. */
function spisOf({ fields }: IkeSa): string {
  return `${fields['initiator-spi']}-${fields['responder-spi']}`;
}

function isUp({ phase, reauthenticating }: IkeSa): boolean {
  return phase === 'established' && !reauthenticating;
}

/** Tunnels that share a configuration have the same identities and CAs. */
function peersOf({ tunnels, credentials: { crls } }: Plan): Map<string, Peer> {
  return new Map(
    tunnels.flatMap(({ ike, peerId, connection }) => {
      const cas = credentialsOf(connection)?.cas;
      return cas ? [[peerOfIke(ike), { id: peerId, cas, crls }]] : [];
    }),
  );
}

function merged(all: readonly Presented[]): Presented {
  const distinct = (part: keyof Presented): Certificate[] => [
    ...new Map(all.flatMap((each) => each[part].map((one) => [one.fingerprint, one]))).values(),
  ];
  return { leaves: distinct('leaves'), intermediates: distinct('intermediates') };
}

/** Anyone who can call the gateway can put a certificate into the cache. */
function parseOrNothing(base64: string): Certificate | undefined {
  try {
    return new Certificate(Buffer.from(base64, 'base64'));
  } catch {
    return undefined;
  }
}

function recordsIn(text = '{}'): Records {
  const parse = (pem: string): Certificate[] => (pem ? certificatesIn(pem) : []);
  try {
    return new Map(
      Object.entries(savedRecords.parse(JSON.parse(text))).map(([peer, bySpis]) => [
        peer,
        new Map(
          Object.entries(bySpis).map(([spis, [leaves, cas]]) => [
            spis,
            { leaves: parse(leaves), intermediates: parse(cas) },
          ]),
        ),
      ]),
    );
  } catch {
    return new Map();
  }
}
