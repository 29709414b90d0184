/**
 * The charon process of one router. Every file is named `charon.*`, as that is what Debian's AppArmor profile lets
 * it open in /run.
 */
import { copyFile, rm, stat, truncate } from 'node:fs/promises';
import { Detached } from '../../../linux/detached.js';
import { namespaceExists } from '../../../linux/namespaces.js';
import { succeeds } from '../../../linux/run.js';
import { unlessMissing } from '../../../runtime/failure.js';

const MAX_LOG_BYTES = 1024 * 1024;

export class CharonProcess extends Detached {
  constructor(folder: string, namespace: string) {
    super('charon', folder, namespace);
  }

  /** Gives a function that throws, with the daemon's last words, once it has ended. */
  async start(): Promise<() => Promise<void>> {
    await this.end();
    return this.launch([], { STRONGSWAN_CONF: '/run/charon.conf' });
  }

  /** On SIGTERM the daemon tells its peers and cleans up. After a harder end, that is done for it. */
  async end(graceMs = 3000): Promise<void> {
    await this.terminate(graceMs);
    if (!(await unlessMissing(stat(this.file('pid'))))) return;
    if (await namespaceExists(this.namespace)) {
      // Each of these fails where there is nothing to remove.
      const input = 'xfrm state flush\nxfrm policy flush\nroute flush table 220\nrule delete priority 220\n';
      for (const family of ['-4', '-6'])
        await succeeds('ip', [family, '-force', '-batch', '-'], { namespace: this.namespace, input });
    }
    await rm(this.file('vici'), { force: true });
    await rm(this.file('pid'), { force: true });
  }

  async remove(): Promise<void> {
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
