/** Starts and ends the process of a gateway's IKE daemon, and removes what it leaves in the kernel. */
import { randomBytes } from 'node:crypto';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Detached } from '../../linux/detached.js';
import { namespaceExists } from '../../linux/namespaces.js';
import { recentProcessesIn } from '../../linux/processes.js';
import { StartDelayed } from '../../linux/restarts.js';
import { CommandError, succeeds } from '../../linux/run.js';
import { type Down, down } from '../../model/status.js';
import { LONGEST_BACKOFF_MS } from '../../runtime/backoff.js';
import type { Log } from '../../runtime/log.js';
import { readOrCreatePrivateFile } from '../../runtime/private-file.js';
import { TimeoutError } from '../../runtime/wait.js';
import type { DaemonContext, IkeResult, Tunnel } from './engine.js';
import { KernelStateLost } from './kernel-state.js';
import { ROUTING_TABLE } from './routes.js';
import { NotUnderstood } from './versions.js';

export const IKE_PROGRAMS = ['charon', 'pluto'] as const;

const GRACE_MS = 3000;

/** Removes the SAs, policies and routes that a daemon has left. Each command fails where there is nothing to remove. */
export async function flushKernel(namespace: string): Promise<void> {
  const input = `xfrm state flush\nxfrm policy flush\nroute flush table ${ROUTING_TABLE}\nrule delete table ${ROUTING_TABLE}\n`;
  await Promise.all(
    ['-4', '-6'].map((family) => succeeds('ip', [family, '-force', '-batch', '-'], { namespace, input })),
  );
}

async function hasMainDaemon(namespace: string): Promise<boolean> {
  const pids = await recentProcessesIn(namespace, IKE_PROGRAMS);
  return (await Promise.all(pids.map(deviceOfDaemon))).includes(undefined);
}

/** The number of the device that this process is the daemon of, if it is one. */
export async function deviceOfDaemon(pid: number): Promise<number | undefined> {
  const environment = await readFile(`/proc/${pid}/environ`, 'utf8').catch(() => '');
  return Number(/=\/run\/charon\.(\d+)\.conf\0/.exec(environment)?.[1]) || undefined;
}

export class IkeProcess extends Detached {
  readonly #log: Log;
  /** What the daemon of one device has in the kernel goes with that device. */
  readonly #ownsKernelState: boolean;
  readonly #inNewNamespace: () => boolean;
  #salt: string | undefined;

  /** `name` is the daemon's subfolder in the gateway's folder. */
  constructor(
    program: (typeof IKE_PROGRAMS)[number],
    name: string,
    { folder, files, namespace, log, device, inNewNamespace = () => false }: DaemonContext,
  ) {
    super(program, join(folder, name), namespace, files.spareFor(name), device?.number);
    this.#log = log;
    this.#ownsKernelState = !device;
    this.#inNewNamespace = inNewNamespace;
  }

  /** The secret that keys the SA names. It is saved, and lasts as long as the daemon's folder. */
  async salt(): Promise<string> {
    this.#salt ??= await this.withFile('salt', (path) =>
      readOrCreatePrivateFile(path, () => randomBytes(16).toString('hex')),
    );
    return this.#salt;
  }

  /**
   * Ends the daemon if the error shows that it hangs or has lost its kernel state. Then throws the error again, unless
   * it only says that the next start is delayed, or that the daemon was not understood. That one keeps its SAs.
   */
  async handleFailure(error: unknown, tunnels: readonly Tunnel[]): Promise<IkeResult> {
    const failed = (state: Down, recheckInMs: number): IkeResult => ({
      states: new Map(tunnels.map(({ connection }) => [connection.id, state])),
      snapshots: new Map(),
      recheckInMs,
    });
    if (error instanceof StartDelayed) {
      this.#log.warn(error.message);
      return failed(down('daemon_failed'), Math.ceil(error.waitMs) + 1);
    }
    if (error instanceof NotUnderstood) {
      this.#log.error(error.message);
      return failed(error.state, LONGEST_BACKOFF_MS);
    }
    const hangs = error instanceof TimeoutError || (error instanceof CommandError && error.timedOut);
    if (hangs || error instanceof KernelStateLost) await this.#end(hangs ? 0 : GRACE_MS, true);
    throw error;
  }

  /** Ends the daemon so that the next start runs the installed program. Returns false if none was running. */
  async endForRestart(): Promise<boolean> {
    const ended = await this.#end(GRACE_MS, false);
    if (ended) this.#log.info('Ended the IKE daemon for a restart');
    return ended;
  }

  async remove(): Promise<void> {
    await this.#end(GRACE_MS, await this.hasFiles());
    await this.removeFiles();
  }

  trimLog(): Promise<void> {
    return this.trim('log');
  }

  /** Prepares a start: ends any daemon, flushes the kernel's state, and writes the settings. */
  protected async prepare(settings: string): Promise<void> {
    if (await this.#end(GRACE_MS, !this.#inNewNamespace()))
      this.#log.warn('Ended an IKE daemon that could not be adopted');
    await this.configure(settings);
  }

  /**
   * Ends the daemon, which on SIGTERM deletes its SAs at its peers, and flushes what it and the agent set in the
   * kernel. With `leftovers`, it also flushes if the daemon had ended earlier. Returns whether a daemon was ended.
   */
  async #end(graceMs: number, leftovers: boolean): Promise<boolean> {
    this.#salt = undefined;
    const ended = await this.terminate(graceMs);
    // A daemon that is still running is the other engine's or a stock agent's, and the kernel's state belongs to it.
    const flush = this.#ownsKernelState && (ended || (leftovers && !(await hasMainDaemon(this.namespace))));
    if (flush && (await namespaceExists(this.namespace))) await flushKernel(this.namespace);
    await this.tolerate(rm(this.file('pid'), { force: true }));
    return ended;
  }
}
