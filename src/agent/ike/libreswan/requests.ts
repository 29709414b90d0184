/** Reads from pluto's log what each SA's last request was for, and the peer's own values in it. */
import { RecentMap } from '../../../runtime/recent-map.js';
import { apiName } from '../algorithm-names.js';
import { MAX_FROM_LOG } from '../logged-failures.js';
import type { Mismatch } from '../mismatches.js';

export interface Request extends Mismatch {
  /** In IKEv1 the peer's refusal is logged for the IKE SA. This is the conn that last asked for a child on it. */
  readonly conn?: string;
  /** Set if the daemon has said that it is PFS that differs. */
  readonly lacksPfs?: boolean;
  /** Set if the peer's IKE_AUTH request had a certificate. */
  readonly hasCertificate?: boolean;
}

const QUICK_MODE: Request = { phase: 2, comparesPfs: true };

export class LoggedRequests {
  /** By the number of an SA. */
  readonly #requests = new RecentMap<Request>(MAX_FROM_LOG);

  /** Returns the SA's request. Later lines add to the same object, as a failure's cause and its context come apart. */
  read(id: string, conn: string, message: string): Request {
    const parent = /^initiating Quick Mode .*using isakmp#(\d+)/.exec(message)?.[1];
    if (parent) this.#requests.set(parent, { ...QUICK_MODE, conn });
    const request = beginning(message) ?? this.#requests.get(id) ?? {};
    this.#requests.set(id, Object.assign(request, addition(message, request)));
    return request;
  }
}

function beginning(message: string): Request | undefined {
  if (/^responding to (Main|Aggressive) Mode/.test(message)) return { phase: 1, byPeer: true };
  if (/^initiating Quick Mode|^(IKE|ISAKMP) SA established \{/.test(message)) return { ...QUICK_MODE };
  if (/^initiating (IKEv\d|Main|Aggressive) /.test(message)) return { phase: 1 };
  if (/^sent CREATE_CHILD_SA request to rekey IKE SA/.test(message)) return { phase: 1, rekey: true };
  const [, local, peer] = /^the peer proposed: ([\da-f.:/]+?)(?: -\S+-> |===)([\da-f.:/]+)/.exec(message) ?? [];
  return local && peer ? { ...QUICK_MODE, byPeer: true, subnets: { local: [local], peer: [peer] } } : undefined;
}

function addition(message: string, { phase, algorithms = [] }: Request): Request {
  const [, protocol, proposals] = /^no local proposal matches remote proposals (?=\d+:(\w+):)(.*)/.exec(message) ?? [];
  if (proposals) {
    const names = [...proposals.matchAll(/\b(?:ENCR|INTEG|PRF|DH|KE|KEM)=([\w+]+)/g)];
    const offered = namesOf(names.flatMap(([, list = '']) => list.split('+')));
    return { phase: protocol === 'IKE' ? 1 : 2, byPeer: true, algorithms: offered };
  }
  const [, cipher, size, others] = /^Oakley Transform \[(\w+) \((\d+)\), (.*)\] refused/.exec(message) ?? [];
  if (cipher && others) {
    const names = [cipher.startsWith('3DES') ? cipher : `${cipher}_${size}`, ...others.split(', ')];
    return { algorithms: [...new Set([...algorithms, ...namesOf(names)])] };
  }
  const peerId =
    /^(?:authentication failed: )?Peer ID '(.*)' mismatched/.exec(message) ??
    /^no suitable connection for peer '(.*)'|^we require .* but peer declares '(.*)'/.exec(message);
  if (peerId) return { phase: 1, peerId: (peerId[1] ?? peerId[2] ?? '').replace(/^@(?!#)/, '') };

  if (/^processing (decrypted )?IKE_AUTH request/.test(message))
    return { byPeer: true, hasCertificate: /\bCERT\b/.test(message) };
  if (/^we require PFS/.test(message)) return { ...QUICK_MODE, byPeer: true, lacksPfs: true };
  if (/^no acceptable Proposal in IPsec SA/.test(message)) return { phase: 2, byPeer: true };
  if (/^(IKE_AUTH response|leaving IKE SA UP; peer|peer) rejected Child SA/.test(message)) return { phase: 2 };
  if (/^(responding to )?CREATE_CHILD_SA /.test(message))
    return phase === 1 ? { rekey: true } : { phase: 2, comparesPfs: true };
  return {};
}

/** The daemon's names differ from strongSwan's only for 3DES, and before version 5 for the length of an AEAD's ICV. */
function namesOf(names: readonly string[]): string[] {
  const respelled = names
    .filter((name) => name !== 'NONE')
    .map((name) =>
      name
        .replace(/^3DES$/, '3DES_CBC')
        .replace(/(?<=^AES_[GC]CM_)[ABC]/, (letter) => `${8 + 4 * 'ABC'.indexOf(letter)}`),
    );
  return [...new Set(respelled.map((name) => name.replace(/^DH(?=\d+$)/, 'group')).map(apiName))];
}
