/**
 * Why tunnels fail, read from the daemon's log events: it has no other way of telling. The log never decides
 * whether a tunnel is up, so a line that is missed or reworded costs only the precision of a reason.
 */
import { z } from 'zod';
import { type Down, down } from '../../../model/status.js';
import type { Message } from '../../../wire/vici/message.js';
import { REJECTED, remember, SA_REFUSED, WRONG_IDENTITY, WRONG_KEY } from '../failures.js';
import { type PlannedTunnel, peerOf } from './plan.js';
import { secondsUntilRetransmission } from './settings.js';

const logEvent = z.object({ msg: z.string(), 'ikesa-name': z.string().default(''), 'ikesa-uniqueid': z.string() });

const UNDECRYPTABLE = /decryption failed\?|could not decrypt payloads/;

const SIGNS: readonly (readonly [RegExp, Down])[] = [
  [/MAC mismatched|calculated HASH does not match/, WRONG_KEY],
  [UNDECRYPTABLE, WRONG_KEY],
  [/^received AUTHENTICATION_FAILED/, REJECTED],
  [
    /^IDir .* does not match|^constraint check failed: identity|^no shared key found|^no (matching )?peer config found/,
    WRONG_IDENTITY,
  ],
  [
    /^received NO_PROPOSAL_CHOSEN|^received proposals unacceptable|^no (acceptable |matching )?proposal found|^no IKE config found/,
    down('proposal_mismatch'),
  ],
  [
    /^received (TS_UNACCEPTABLE|INVALID_ID_INFORMATION)|^traffic selectors .* unacceptable|^no (matching CHILD_SA config|acceptable traffic selectors) found/,
    down('selector_mismatch'),
  ],
  [/^unable to install .*(kernel|SPD|SAD)/, SA_REFUSED],
  [/^DPD check timed out|^giving up after \d+ retransmits/, down('peer_unreachable')],
];

/** What is known of the exchanges on one IKE SA. */
export interface Conversation {
  peerAddress?: string;
  /** The child that we last asked for. */
  child?: string | undefined;
  /** Whether anything has come from the peer since we last sent our request. */
  heard: boolean;
  /** When the request that is still unanswered was first sent. */
  waitingSince?: number | undefined;
  /** The peer's answers cannot be read, so sending the request again is useless. */
  garbled: boolean;
}

export class Diagnosis {
  readonly #conversations = new Map<string, Conversation>();
  /** By child, by peer or, for a request that matched no configuration, by address. */
  readonly #failures = new Map<string, { readonly state: Down; readonly at: number }>();

  /** True if the line may call for action or change a reason. */
  read(event: Message, now: number): boolean {
    const parsed = logEvent.safeParse(event);
    if (!parsed.success) return false;
    const { msg, 'ikesa-name': name, 'ikesa-uniqueid': id } = parsed.data;
    const talk = this.#conversations.get(id) ?? { heard: false, garbled: false };
    remember(this.#conversations, id, talk);
    const fail = (state: Down, subject?: string): true => {
      const peer = name.startsWith('ike-') ? peerOf(name) : talk.peerAddress;
      remember(this.#failures, subject ?? peer ?? '', { state, at: now });
      return true;
    };

    const sender = /^received packet: from (\S+)\[/.exec(msg)?.[1];
    if (sender) Object.assign(talk, { peerAddress: sender, heard: true });
    if (/^generating \S+ request/.test(msg)) talk.heard = false;
    if (/^parsed \S+ response/.test(msg)) talk.waitingSince = undefined;
    if (/^parsed (CREATE_CHILD_SA|IKE_AUTH) request/.test(msg)) talk.child = undefined;
    talk.child = /^establishing CHILD_SA ([^\s{]+)/.exec(msg)?.[1] ?? talk.child;

    const retransmission = /^(?:sending )?retransmit (\d+) of request/.exec(msg)?.[1];
    if (retransmission) {
      talk.waitingSince = now - 1000 * secondsUntilRetransmission(Number(retransmission));
      if (!talk.heard) fail(down('peer_unreachable'));
      talk.heard = false;
      return true;
    }
    const state = SIGNS.find(([sign]) => sign.test(msg))?.[1];
    if (!state) return false;
    talk.garbled ||= UNDECRYPTABLE.test(msg);
    return fail(state, ['proposal_mismatch', 'selector_mismatch'].includes(state.reason) ? talk.child : undefined);
  }

  conversation(ikeSaId: string): Readonly<Conversation> | undefined {
    return this.#conversations.get(ikeSaId);
  }

  /** The latest failure that concerns the tunnel, if there was one after `since`. */
  failureOf(tunnel: PlannedTunnel, since: number): Down | undefined {
    const subjects = [...Object.keys(tunnel.children), peerOf(tunnel.ike), tunnel.peerAddress];
    const failures = subjects.flatMap((subject) => this.#failures.get(subject) ?? []).filter(({ at }) => at > since);
    return failures.sort((a, b) => b.at - a.at)[0]?.state;
  }
}
