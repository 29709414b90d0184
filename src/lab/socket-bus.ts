/** Stands in for the broker in a lab that is not a cluster, whose agents must still be processes on hosts of their own. */
import { rmSync } from 'node:fs';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { z } from 'zod';
import { type Bus, CALL_TIMEOUT_MS, type Handler } from '../bus/bus.js';
import { LocalBus } from '../bus/local-bus.js';
import { messageOf } from '../runtime/failure.js';
import type { Log } from '../runtime/log.js';
import { within } from '../runtime/wait.js';
import { requireSandbox } from './sandbox.js';

/** The variable that names the socket to a server and its agents. */
export const LAB_BUS = 'CULVERT_LAB_BUS';

const message = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('serve'), topics: z.array(z.string()) }),
  z.object({ kind: z.literal('call'), id: z.int(), topic: z.string(), method: z.string(), args: z.unknown() }),
  z.object({ kind: z.literal('answer'), id: z.int(), result: z.unknown(), error: z.string().optional() }),
]);
type Message = z.output<typeof message>;

interface Peer {
  readonly socket: Socket;
  readonly calls: Map<number, (answer: { result?: unknown; error?: string | undefined }) => void>;
  topics: readonly string[];
}

/** Each end tells the other what it serves. Agents talk to the server alone. */
export class SocketBus implements Bus {
  readonly #local: LocalBus;
  readonly #topics = new Set<string>();
  readonly #peers = new Set<Peer>();
  readonly #listeners: (() => void)[] = [];
  readonly #server: Server | undefined;
  #calls = 0;
  #closed = false;

  constructor(path: string, role: 'server' | 'agent', log: Log) {
    requireSandbox();
    this.#local = new LocalBus(log);
    if (role === 'server') {
      rmSync(path, { force: true });
      this.#server = createServer((socket) => this.#attach(socket)).listen(path);
    } else {
      this.#dial(path);
    }
  }

  get connected(): boolean {
    return this.#server !== undefined || [...this.#peers].some(({ topics }) => topics.length > 0);
  }

  async call(topic: string, method: string, args: unknown, timeoutMs = CALL_TIMEOUT_MS): Promise<unknown> {
    const peer = [...this.#peers].find(({ topics }) => topics.includes(topic));
    if (!peer) return this.#local.call(topic, method, args, timeoutMs);
    const id = ++this.#calls;
    const answer = new Promise((resolve, reject) => {
      peer.calls.set(id, ({ result, error }) => (error === undefined ? resolve(result) : reject(new Error(error))));
    });
    send(peer, { kind: 'call', id, topic, method, args });
    return within(`the answer to ${method}`, timeoutMs, answer).finally(() => peer.calls.delete(id));
  }

  cast(topic: string, method: string, args: unknown): void {
    this.call(topic, method, args).catch(() => undefined);
  }

  serve(topic: string, handlers: ReadonlyMap<string, Handler>): () => void {
    this.#topics.add(topic);
    for (const peer of this.#peers) send(peer, { kind: 'serve', topics: [...this.#topics] });
    return this.#local.serve(topic, handlers);
  }

  onConnect(listener: () => void): void {
    if (!this.#server) this.#listeners.push(listener);
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#server?.close();
    for (const { socket } of this.#peers) socket.destroy();
    await this.#local.close();
  }

  #dial(path: string): void {
    if (!this.#closed) this.#attach(connect(path).on('close', () => setTimeout(() => this.#dial(path), 25).unref()));
  }

  #attach(socket: Socket): void {
    const peer: Peer = { socket, calls: new Map(), topics: [] };
    this.#peers.add(peer);
    socket.on('close', () => {
      this.#peers.delete(peer);
      for (const answer of peer.calls.values()) answer({ error: 'The other end of the bus is gone.' });
    });
    createInterface({ input: socket.on('error', () => undefined) })
      .on('error', () => undefined)
      .on('line', (line) => this.#receive(peer, line).catch(() => socket.destroy()));
    send(peer, { kind: 'serve', topics: [...this.#topics] });
  }

  async #receive(peer: Peer, line: string): Promise<void> {
    const received = message.parse(JSON.parse(line));
    if (received.kind === 'answer') return peer.calls.get(received.id)?.(received);
    if (received.kind === 'serve') {
      peer.topics = received.topics;
      for (const listener of this.#listeners) listener();
      return;
    }
    const { id, topic, method, args } = received;
    const outcome = await this.#local.call(topic, method, args).then(
      (result) => ({ result }),
      (error) => ({ result: null, error: messageOf(error) }),
    );
    send(peer, { kind: 'answer', id, ...outcome });
  }
}

function send({ socket }: Peer, sent: Message): void {
  socket.write(`${JSON.stringify(sent)}\n`);
}
