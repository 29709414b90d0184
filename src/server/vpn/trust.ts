/**
 * Checks `peer_ca` and `peer_crl` without holding up other requests.
 *
 * The longest that are allowed take half a second to parse. So they are checked before the transaction, and long ones in
 * a thread. The transaction then finds the result by the texts. It parses them itself only if they are not the ones that
 * were checked, as when another request has replaced `peer_ca` in between.
 */
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { type CheckedTrust, checkPeerTrust, type GivenTrust } from '../../ipsec/pki/peer-trust.js';
import { ApiError, invalidField } from '../../model/errors.js';
import { FairQueue } from '../../runtime/fair-queue.js';
import { packageFile } from '../../runtime/package-file.js';
import { RecentMap } from '../../runtime/recent-map.js';
import { within } from '../../runtime/wait.js';
import type { Row } from '../store/tables.js';

type Trust = Pick<Row<'ipsec_site_connections'>, 'peer_ca' | 'peer_crl'>;

/** Shorter texts take less time to parse than a thread takes to start. */
export const THREAD_CHARACTERS = 4000;
const THREAD_IDLE_MS = 10_000;
const THREAD_TIMEOUT_MS = 30_000;

/** With V8's own limits, the garbage of a few long CRLs would add a half to the server's memory. */
const resourceLimits = { maxYoungGenerationSizeMb: 4, maxOldGenerationSizeMb: 96 };

const checked = new RecentMap<CheckedTrust>(64);
const turns = new FairQueue(
  1,
  256,
  () => new ApiError('ServiceUnavailable', 'Too many CAs and CRLs are being checked; try again shortly.'),
);
let idle: { readonly thread: Worker; readonly timer: NodeJS.Timeout } | undefined;

/** Call it before the transaction. It only caches the result: `trustColumns` is what refuses a bad CA or CRL. */
export async function prepareTrust(projectId: string, fields: Trust, before?: Trust): Promise<void> {
  const given = givenOf(fields, before);
  if (!given) return;
  const isLong = given.peer_ca.length + (given.peer_crl?.length ?? 0) > THREAD_CHARACTERS;
  checked.set(keyOf(given), await (isLong ? turns.run(projectId, () => checkInThread(given)) : checkPeerTrust(given)));
}

export async function trustColumns(fields: Trust, before?: Trust): Promise<Trust> {
  const given = givenOf(fields, before);
  if (!given) return { peer_ca: fields.peer_ca, peer_crl: fields.peer_crl };
  const result = checked.get(keyOf(given)) ?? (await checkPeerTrust(given));
  if ('refused' in result) throw invalidField(result.refused, result.why);
  return result;
}

/** Undefined if there is nothing to check. */
function givenOf({ peer_ca, peer_crl }: Trust, before?: Trust): GivenTrust | undefined {
  const keepsCa = peer_ca === before?.peer_ca;
  return peer_ca === null || (keepsCa && peer_crl === before.peer_crl) ? undefined : { peer_ca, peer_crl, keepsCa };
}

function keyOf(given: GivenTrust): string {
  return createHash('sha256').update(JSON.stringify(given)).digest('hex');
}

async function checkInThread(given: GivenTrust): Promise<CheckedTrust> {
  clearTimeout(idle?.timer);
  const thread = idle?.thread ?? new Worker(packageFile('dist/program/trust-thread.js'), { resourceLimits });
  idle = undefined;
  thread.unref();
  thread.postMessage(given);
  try {
    const [result] = await within('the check of CAs and CRLs', THREAD_TIMEOUT_MS, once(thread, 'message'));
    const end = (): void => {
      idle = undefined;
      void thread.terminate();
    };
    idle = { thread, timer: setTimeout(end, THREAD_IDLE_MS).unref() };
    return result;
  } catch (error) {
    void thread.terminate();
    throw error;
  }
}
