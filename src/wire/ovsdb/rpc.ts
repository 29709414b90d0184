import type { Socket } from 'node:net';
import { z } from 'zod';
import { codeOf, messageOf } from '../../runtime/failure.js';
import { OvsdbRefusal, OvsdbUnavailable } from './errors.js';
import { Framer } from './framing.js';
import { validate } from './validate.js';

export const wireError = z.object({ error: z.string(), details: z.string().optional() });

const wireMessage = z.union([
  z.object({ id: z.number(), result: z.unknown().optional(), error: z.union([z.null(), z.string(), wireError]) }),
  z.object({ id: z.unknown().optional(), method: z.string(), params: z.array(z.unknown()) }),
]);

/** How `JSON.stringify` writes NUL and half a surrogate pair. On either, ovsdb-server hangs up without an error. */
const FATAL_ESCAPE = /(?<!\\)(?:\\\\)*\\u(?:0000|d[89a-f])/;

export interface RpcOptions {
  /** After this much silence the server is sent an echo, and after as much again it is given up. 0 never asks. */
  readonly probeMs: number;
  readonly timeoutMs: number;
  /** If this throws, the connection ends. */
  readonly onNotification: (method: string, params: unknown[]) => void;
  /** Called once, however the connection ends, and before any request is rejected for it. */
  readonly onEnd: (reason: OvsdbUnavailable) => void;
}

interface Pending {
  readonly accept: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
  readonly timer: NodeJS.Timeout;
}

/** JSON-RPC 1.0 over one socket. */
export class Rpc {
  readonly #socket: Socket;
  readonly #options: RpcOptions;
  readonly #framer = new Framer();
  readonly #pending = new Map<number, Pending>();
  readonly #probe: NodeJS.Timeout | undefined;
  #probing = false;
  #lastId = 0;
  #ended: OvsdbUnavailable | undefined;

  constructor(socket: Socket, options: RpcOptions) {
    this.#socket = socket;
    this.#options = options;
    if (options.probeMs > 0) this.#probe = setTimeout(() => this.#onSilence(), options.probeMs);
    socket.on('data', (chunk) => this.#receive(chunk));
    // A name with several addresses fails with an AggregateError, which has a code but no message.
    socket.on('error', (error) => this.end(error.message.trim() || (codeOf(error) ?? error.name)));
    socket.on('close', () => this.end('The server closed the connection.'));
  }

  /**
   * `read` is given the result before the next message is looked at, which code after an `await` would not be:
   * a monitor's first update can come in the same chunk as its initial contents. If `read` throws anything but
   * a refusal, the connection ends.
   */
  request<T>(method: string, params: readonly unknown[], read: (result: unknown) => T): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      const id = ++this.#lastId;
      const text = JSON.stringify({ id, method, params });
      if (FATAL_ESCAPE.test(text)) throw new OvsdbRefusal('syntax error', 'Text must be valid Unicode without NUL.');
      const { timeoutMs } = this.#options;
      // Hanging up makes the server forget a transaction that is still waiting, and lets another server be tried.
      const late = `The server did not answer ${method} within ${timeoutMs / 1000} s.`;
      const timer = setTimeout(() => this.#endIfStill(() => this.#pending.has(id), late), timeoutMs);
      this.#pending.set(id, { accept: (result) => resolve(read(result)), reject, timer });
      this.#socket.write(text);
    });
  }

  end(reason: string): void {
    if (this.#ended) return;
    this.#ended = new OvsdbUnavailable(reason);
    clearTimeout(this.#probe);
    this.#socket.destroy();
    this.#options.onEnd(this.#ended);
    for (const { reject, timer } of this.#pending.values()) {
      clearTimeout(timer);
      reject(this.#ended);
    }
    this.#pending.clear();
  }

  #receive(chunk: Buffer): void {
    if (this.#ended) return;
    this.#probing = false;
    this.#probe?.refresh();
    try {
      for (const message of this.#framer.read(chunk)) {
        this.#dispatch(validate(wireMessage, message));
        if (this.#ended) return;
      }
    } catch (error) {
      this.end(`The server broke the protocol: ${messageOf(error)}`);
    }
  }

  #dispatch(message: z.infer<typeof wireMessage>): void {
    if ('method' in message) {
      const { id = null, method, params } = message;
      if (id === null) this.#options.onNotification(method, params);
      else if (method === 'echo') this.#send({ id, result: params, error: null });
      else this.#send({ id, result: null, error: 'unknown method' });
      return;
    }
    const { id, result, error } = message;
    const pending = this.#pending.get(id);
    if (!pending) return;
    if (error === 'canceled') {
      // Not a refusal: the database was removed or converted under a transaction whose fate is unknown.
      this.end('The server cancelled a request.');
      return;
    }
    try {
      if (typeof error === 'string') throw new OvsdbRefusal(error);
      if (error) throw new OvsdbRefusal(error.error, error.details);
      pending.accept(result);
    } catch (failure) {
      if (!(failure instanceof OvsdbRefusal)) throw failure;
      pending.reject(failure);
    }
    clearTimeout(pending.timer);
    this.#pending.delete(id);
  }

  #onSilence(): void {
    if (this.#probing) {
      this.#endIfStill(() => this.#probing, `The server was silent for ${(2 * this.#options.probeMs) / 1000} s.`);
      return;
    }
    this.#probing = true;
    // No request has this id: any byte at all is answer enough.
    this.#send({ id: 0, method: 'echo', params: [] });
    this.#probe?.refresh();
  }

  /** After this process has stalled, timers run before sockets are read. The answer may be waiting there. */
  #endIfStill(unanswered: () => boolean, reason: string): void {
    setImmediate(() => {
      if (unanswered()) this.end(reason);
    });
  }

  #send(message: object): void {
    this.#socket.write(JSON.stringify(message));
  }
}
