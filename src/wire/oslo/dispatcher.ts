import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import {
  decodeRequest,
  encodeFailure,
  encodeHeartbeat,
  encodeResult,
  type Failure,
  type Request,
  type ReturnAddress,
} from './envelope.js';
import type { Link } from './link.js';

/** What a method throws is logged and sent to its caller, so it must hold no secret. */
export type Methods = ReadonlyMap<string, (args: unknown) => Promise<unknown>>;

type Outcome = { readonly result: unknown } | { readonly failure: Failure };

const OSLO_DISPATCHER = 'oslo_messaging.rpc.dispatcher';
/** After a broker's restart, a caller may need a few seconds more than we do to declare its reply queue again. */
const REPLY_RETRY_PAUSES_MS = [250, 250, 500, 1000, 2000, 4000];
const MAX_RETRIED_REPLIES = 64;
const LONGEST_HEARTBEAT_SECONDS = 3600;

/** Runs the method that a message asks for, and answers a call on the link that it came by. */
export class Dispatcher {
  readonly #log: Log;
  #retried = 0;

  constructor(log: Log) {
    this.#log = log;
  }

  /** Never rejects. */
  async dispatch(link: Link, topic: string, methods: Methods, body: Buffer): Promise<void> {
    let stopHeartbeats = (): void => undefined;
    try {
      const request = decodeRequest(body);
      stopHeartbeats = sendHeartbeats(link, request);
      const outcome = await run(request, methods);
      if ('failure' in outcome) this.#log.warn(`A message on ${topic} failed: ${outcome.failure.message}`);
      stopHeartbeats();
      if (request.caller) await this.#reply(link, request.caller, outcome);
    } catch (error) {
      if (!link.signal.aborted) this.#log.warn(`Dropped a message on ${topic}: ${messageOf(error)}`);
    } finally {
      stopHeartbeats();
    }
  }

  async #reply(link: Link, caller: ReturnAddress, outcome: Outcome): Promise<void> {
    const body = encodeOutcome(caller.id, outcome);
    if (await sendTo(link, caller, body)) return;
    // Not awaited: callers that are gone for good must not hold up those that are not.
    void this.#retry(link, caller, body).then((sent) => {
      if (!sent) this.#log.warn('Dropped an answer: The reply queue of its caller does not exist.');
    });
  }

  async #retry(link: Link, caller: ReturnAddress, body: Buffer): Promise<boolean> {
    if (this.#retried >= MAX_RETRIED_REPLIES) return false;
    this.#retried += 1;
    try {
      for (const pauseMs of REPLY_RETRY_PAUSES_MS) {
        await sleep(pauseMs, undefined, { signal: link.signal });
        if (await sendTo(link, caller, body)) return true;
      }
      return false;
    } catch {
      return false;
    } finally {
      this.#retried -= 1;
    }
  }
}

async function run({ method, args, supported, version }: Request, methods: Methods): Promise<Outcome> {
  const refuse = (type: string, message: string, subject: string): Outcome => ({
    failure: { type, module: OSLO_DISPATCHER, message, args: [subject] },
  });
  // Text that does not look like a method's name could be a secret from the body, so it stays out of the log.
  const name = /^[a-z][a-z_\d]{0,63}$/.test(method) ? method : 'a method with an odd name';
  if (!supported) {
    return refuse('UnsupportedVersion', `Nothing answers ${name} in that version or namespace.`, version);
  }
  const handler = methods.get(method);
  if (!handler) return refuse('NoSuchMethod', `Nothing answers ${name} on this topic.`, method);
  try {
    return { result: await handler(args) };
  } catch (error) {
    return { failure: failureOf(error) };
  }
}

function failureOf(error: unknown): Failure {
  const type = error instanceof Error ? error.name : 'Error';
  const quotesInput = type === 'SyntaxError' || type === 'ZodError';
  const message = quotesInput ? `The method could not parse something (${type}).` : messageOf(error);
  return { type, module: 'culvert', message, args: [] };
}

function encodeOutcome(id: string, outcome: Outcome): Buffer {
  if ('failure' in outcome) return encodeFailure(id, outcome.failure);
  try {
    return encodeResult(id, outcome.result);
  } catch (error) {
    return encodeFailure(id, failureOf(error));
  }
}

function sendTo(link: Link, caller: ReturnAddress, body: Buffer): Promise<boolean> {
  return link.publish({ exchange: '', routingKey: caller.queue, body, mandatory: true });
}

/** oslo's call monitor: sends heartbeats at half the caller's timeout, but at most one a second. */
function sendHeartbeats(link: Link, { caller, monitorSeconds = 0 }: Request): () => void {
  if (!caller || monitorSeconds < 2) return () => undefined;
  const timer = setInterval(
    () => {
      if (!link.blocked) sendTo(link, caller, encodeHeartbeat(caller.id)).then((routed) => routed || stop(), stop);
    },
    Math.min(Math.trunc(monitorSeconds) / 2, LONGEST_HEARTBEAT_SECONDS) * 1000,
  );
  const stop = (): void => {
    clearInterval(timer);
    link.signal.removeEventListener('abort', stop);
  };
  link.signal.addEventListener('abort', stop);
  return stop;
}
