/** The process of a router's IKE daemon, and what it leaves in the kernel. */
import { randomBytes } from 'node:crypto';
import { copyFile, rm, stat, truncate } from 'node:fs/promises';
import { Detached } from '../../linux/detached.js';
import { namespaceExists } from '../../linux/namespaces.js';
import { succeeds } from '../../linux/run.js';
import { unlessMissing } from '../../runtime/failure.js';
import { readOrCreatePrivateFile } from '../../runtime/private-file.js';
import { ROUTING_TABLE } from './routes.js';

const MAX_LOG_BYTES = 1024 * 1024;

/** Removes the SAs, policies and routes that a daemon has left. Each command fails where there is nothing to remove. */
export async function flushKernel(namespace: string): Promise<void> {
  const input = `xfrm state flush\nxfrm policy flush\nroute flush table ${ROUTING_TABLE}\nrule delete table ${ROUTING_TABLE}\n`;
  await Promise.all(
    ['-4', '-6'].map((family) => succeeds('ip', [family, '-force', '-batch', '-'], { namespace, input })),
  );
}

export class IkeProcess extends Detached {
  #salt: string | undefined;

  /** Lasts as long as the daemon's folder. */
  async salt(): Promise<string> {
    this.#salt ??= await readOrCreatePrivateFile(this.file('salt'), () => randomBytes(16).toString('hex'));
    return this.#salt;
  }

  /** On SIGTERM the daemon tells its peers. What it and the agent have set in the kernel is removed. */
  async end(graceMs = 3000): Promise<void> {
    await this.terminate(graceMs);
    if (!(await unlessMissing(stat(this.folder)))) return;
    if (await namespaceExists(this.namespace)) await flushKernel(this.namespace);
    await rm(this.file('pid'), { force: true });
  }

  async remove(): Promise<void> {
    this.#salt = undefined;
    await this.end();
    await rm(this.folder, { recursive: true, force: true });
  }

  /** The daemon appends, so its log can be cut under it. */
  async trimLog(): Promise<void> {
    if (((await unlessMissing(stat(this.file('log'))))?.size ?? 0) < MAX_LOG_BYTES) return;
    await copyFile(this.file('log'), this.file('log.1'));
    await truncate(this.file('log'));
  }
}
