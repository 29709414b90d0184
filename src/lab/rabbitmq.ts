/** A private RabbitMQ, with all its files in one folder. */
import { type ChildProcess, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, open, readFile, writeFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { join, resolve } from 'node:path';
import { childrenOf, isAlive, signal, terminate } from '../linux/processes.js';
import { pathOf } from '../linux/programs.js';
import { SetupError } from '../runtime/failure.js';
import { waitFor } from '../runtime/wait.js';
import { requireSandbox } from './sandbox.js';

export interface LabRabbitOptions {
  readonly dir: string;
  /** Where it listens; 127.0.0.1 unless given. */
  readonly address?: string;
  /** 5672 unless given. Brokers side by side need only differ in folder, and in address or port. */
  readonly port?: number;
  /** PEM texts. The port then speaks only TLS; with `ca`, clients need a certificate that it has signed. */
  readonly tls?: { readonly cert: string; readonly key: string; readonly ca?: string };
}

/** The one on the PATH is a wrapper that changes to the system's user and folders. */
const SERVER = '/usr/lib/rabbitmq/bin/rabbitmq-server';
const USER = 'culvert';
const NODE = 'rabbit@localhost';
const BOOT_TIMEOUT_MS = 120_000;
const GRACE_MS = 10_000;

/**
 * Few schedulers and small tables. A boot is mostly hand-overs between threads as it looks for modules: the
 * shortest spin before a thread sleeps makes that 40% faster than none, and costs no more when idle.
 */
const VM_FLAGS = '+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt very_short +sbwtdcpu none +sbwtdio very_short +P 65536 +B i -noinput';
/**
 * A node that is named from the start is left as it is by RabbitMQ. This one listens for no other nodes, so it
 * needs no epmd and no second port, and its name cannot clash. It cannot be reached by rabbitmqctl either.
 */
const NODE_FLAGS = `-sname ${NODE} -dist_listen false -erl_epmd_port 1`;

export class LabRabbit {
  /** A `transport_url`, whose user may log in from anywhere. */
  readonly url: string;
  readonly #dir: string;
  readonly #listener: string;
  readonly #tls: LabRabbitOptions['tls'];
  readonly #password: string;
  #child: ChildProcess | undefined;

  constructor({ dir, address = '127.0.0.1', port = 5672, tls }: LabRabbitOptions) {
    this.#dir = resolve(dir);
    this.#listener = `${address}:${port}`;
    this.#tls = tls;
    // The sandbox is what keeps strangers out. This only keeps clients from mistaking one broker for another.
    this.#password = createHash('sha256').update(this.#dir).digest('hex').slice(0, 24);
    this.url = `rabbit://${USER}:${this.#password}@${isIPv6(address) ? `[${address}]` : address}:${port}/`;
  }

  /** That of the Erlang machine, while it runs. */
  get pid(): number | undefined {
    return this.#child?.exitCode === null && this.#child.signalCode === null ? this.#child.pid : undefined;
  }

  /** Resolves once it takes logins. What was durable before a stop or a kill is there again. */
  async start(): Promise<void> {
    requireSandbox();
    if (this.pid !== undefined) return;
    if (!existsSync(SERVER)) {
      throw new SetupError(
        'RabbitMQ is not installed. Run: sudo apt-get install --no-install-recommends rabbitmq-server',
      );
    }
    await this.#writeFiles();
    const outputPath = join(this.#dir, 'output.log');
    const output = await open(outputPath, 'w');
    try {
      this.#child = spawn(pathOf('setpriv'), ['--pdeathsig=KILL', SERVER], {
        cwd: this.#dir,
        env: this.#environment(),
        stdio: ['ignore', output.fd, output.fd],
        // A Ctrl-C is for the lab, which stops the broker after its clients.
        detached: true,
      });
      await once(this.#child, 'spawn');
      const booted = async (): Promise<boolean> => {
        const ended = this.pid === undefined;
        const text = await readFile(outputPath, 'utf8');
        if (ended) throw new Error(`RabbitMQ ended while starting: ${text.trim().slice(0, 2000)}`);
        // The banner ends with this once the listeners are open.
        return /completed with \d+ plugins/.test(text);
      };
      await waitFor('RabbitMQ to start', booted, { timeoutMs: BOOT_TIMEOUT_MS, everyMs: 25 });
    } catch (error) {
      await this.kill();
      throw error;
    } finally {
      await output.close();
    }
  }

  /** As a crash would. RabbitMQ 3.10 may never recover a quorum queue that it made in the seconds before. */
  kill(): Promise<void> {
    return this.#end(async (pid) => signal(pid, 'SIGKILL'));
  }

  stop(): Promise<void> {
    return this.#end((pid) => terminate(pid, GRACE_MS));
  }

  async #end(how: (pid: number) => Promise<void>): Promise<void> {
    const { pid } = this;
    if (pid === undefined) return;
    // Erlang's helpers are in sessions of their own, and end when their pipes close.
    const helpers = await descendantsOf(pid);
    await how(pid);
    const gone = async (): Promise<boolean> =>
      this.pid === undefined && !(await Promise.all(helpers.map(isAlive))).includes(true);
    await waitFor('RabbitMQ to end', gone, { timeoutMs: GRACE_MS });
  }

  async #writeFiles(): Promise<void> {
    const pems = { 'cert.pem': this.#tls?.cert, 'key.pem': this.#tls?.key, 'ca.pem': this.#tls?.ca };
    const files = { ...pems, 'rabbitmq.config': this.#configuration(), enabled_plugins: '[].\n', 'env.conf': '' };
    await mkdir(this.#dir, { recursive: true, mode: 0o700 });
    for (const [name, text] of Object.entries(files)) {
      if (text !== undefined) await writeFile(join(this.#dir, name), text, { mode: 0o600 });
    }
  }

  /** In Erlang's terms, since translating the newer format is a good part of a boot. Paths are from the folder. */
  #configuration(): string {
    const colon = this.#listener.lastIndexOf(':');
    const listener = `[{${JSON.stringify(this.#listener.slice(0, colon))}, ${this.#listener.slice(colon + 1)}}]`;
    const clients = this.#tls?.ca
      ? '{cacertfile, "ca.pem"}, {verify, verify_peer}, {fail_if_no_peer_cert, true}'
      : '{verify, verify_none}';
    const settings = [
      `{tcp_listeners, ${this.#tls ? '[]' : listener}}`,
      `{ssl_listeners, ${this.#tls ? listener : '[]'}}`,
      `{ssl_options, [${this.#tls ? `{certfile, "cert.pem"}, {keyfile, "key.pem"}, ${clients}` : ''}]}`,
      `{default_user, <<"${USER}">>}`,
      `{default_pass, <<"${this.#password}">>}`,
      '{loopback_users, []}',
      '{collect_statistics_interval, 600000}',
    ];
    return `[{rabbit, [\n  ${settings.join(',\n  ')}\n]}].\n`;
  }

  #environment(): NodeJS.ProcessEnv {
    const path = (name: string): string => join(this.#dir, name);
    return {
      PATH: process.env.PATH,
      LANG: 'C.UTF-8',
      HOME: this.#dir,
      // Also for the Erlang machines that RabbitMQ runs now and then in order to revive epmd.
      ERL_AFLAGS: '-start_epmd false',
      ERL_CRASH_DUMP_SECONDS: '0',
      ERL_MAX_PORTS: '4096',
      // Makes the script exec the Erlang machine, so that the process we hold is the broker.
      RABBITMQ_ALLOW_INPUT: 'true',
      RABBITMQ_SERVER_ERL_ARGS: `${VM_FLAGS} ${NODE_FLAGS}`,
      RABBITMQ_NODENAME: NODE,
      RABBITMQ_CONF_ENV_FILE: path('env.conf'),
      RABBITMQ_CONFIG_FILE: path('rabbitmq.config'),
      RABBITMQ_CONFIG_FILES: path('conf.d'),
      RABBITMQ_ADVANCED_CONFIG_FILE: path('advanced.config'),
      RABBITMQ_ENABLED_PLUGINS_FILE: path('enabled_plugins'),
      RABBITMQ_MNESIA_BASE: path('data'),
      RABBITMQ_LOG_BASE: path('log'),
    };
  }
}

async function descendantsOf(pid: number): Promise<number[]> {
  const children = await childrenOf(pid);
  return [...children, ...(await Promise.all(children.map(descendantsOf))).flat()];
}
