import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { commandLine } from '../linux/run.js';
import { waitFor } from '../runtime/wait.js';
import { ping } from './topology.js';

/** Sent over loopback to mark the end: once tcpdump has printed it, it has printed all before it. */
const END_MARK = '127.0.0.77';
/** ARP, and the ICMPv6 that does its job. */
const NEIGHBOURLY = /\bARP\b|neighbor (solicitation|advertisement)|router solicitation|multicast listener/;
/** What a gateway says while its daemon is not listening yet. */
const NO_DAEMON = /unreachable.*udp port 4?500\b|udp port 4?500 unreachable/;

export interface Traffic {
  readonly esp: number;
  readonly ike: number;
  /** tcpdump's line for every other packet. */
  readonly clear: readonly string[];
}

/** Records every packet that arrives in a namespace. */
export class Capture {
  readonly #namespace: string;
  readonly #tcpdump: ChildProcess;
  #output = '';
  #messages = '';

  private constructor(namespace: string) {
    this.#namespace = namespace;
    // In a user namespace there is no other user for tcpdump to become.
    const args = ['-Z', 'root', '-i', 'any', '-Q', 'in', '-nn', '-t', '-l', '--immediate-mode', '-s', '256'];
    this.#tcpdump = spawn(...commandLine('tcpdump', args, namespace), { stdio: ['ignore', 'pipe', 'pipe'] });
    this.#tcpdump.stdout?.on('data', (chunk) => (this.#output += chunk));
    this.#tcpdump.stderr?.on('data', (chunk) => (this.#messages += chunk));
  }

  static async start(namespace: string): Promise<Capture> {
    const capture = new Capture(namespace);
    await capture.#until('tcpdump to listen', () => capture.#messages.includes('listening on'));
    return capture;
  }

  async stop(): Promise<Traffic> {
    await ping(this.#namespace, END_MARK, 1);
    await this.#until('tcpdump to catch up', () => this.#output.includes(END_MARK));
    this.#tcpdump.kill('SIGINT');
    await once(this.#tcpdump, 'close');
    if (!/^0 packets dropped by kernel/m.test(this.#messages))
      throw new Error(`The capture has gaps: ${this.#messages}`);
    const packets = this.#output.split('\n').filter((line) => line && !line.startsWith('lo '));
    const esp = packets.filter((line) => /\bESP\(spi=/.test(line));
    const ike = packets.filter((line) => /\bisakmp/.test(line));
    const known = new Set([...esp, ...ike]);
    const clear = packets.filter((line) => !known.has(line) && !NEIGHBOURLY.test(line) && !NO_DAEMON.test(line));
    return { esp: esp.length, ike: ike.length, clear };
  }

  #until(what: string, done: () => boolean): Promise<boolean> {
    const check = (): boolean => {
      if (this.#tcpdump.exitCode !== null) throw new Error(`tcpdump ended: ${this.#messages}`);
      return done();
    };
    return waitFor(what, check, { timeoutMs: 30_000, everyMs: 5 });
  }
}
