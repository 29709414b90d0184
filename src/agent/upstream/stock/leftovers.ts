/** What a stock VPN agent has left on this host: for each router a folder, and a daemon that outlives the agent. */
import { readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { namespaceExists } from '../../../linux/namespaces.js';
import { processesIn, signal, terminate } from '../../../linux/processes.js';
import { uuid } from '../../../model/fields.js';
import { unlessMissing } from '../../../runtime/failure.js';
import { flushKernel, IKE_PROGRAMS } from '../../ike/process.js';

const GRACE_MS = 3000;

export class StockLeftovers {
  readonly #folder: string | undefined;

  /** `folder` is its `config_base_dir`. Without one, nothing is taken over. */
  constructor(folder: string | undefined) {
    this.#folder = folder;
  }

  async routerIds(): Promise<string[]> {
    const names = this.#folder ? await unlessMissing(readdir(this.#folder)) : [];
    return (names ?? []).filter((name) => uuid.safeParse(name).success);
  }

  /**
   * If the router has such a folder, ends every IKE daemon in the namespace and returns true. The folder is removed
   * too, because it holds keys and a stock agent would write it anew.
   */
  async endDaemon(routerId: string, namespace: string): Promise<boolean> {
    const folder = this.#folder && join(this.#folder, routerId);
    if (!folder || !(await unlessMissing(stat(folder)))) return false;
    if (await namespaceExists(namespace)) {
      // strongSwan's starter would start its daemon again.
      for (const pid of await processesIn(namespace, ['starter'])) signal(pid, 'SIGKILL');
      for (const pid of await processesIn(namespace, IKE_PROGRAMS)) await terminate(pid, GRACE_MS);
      // A daemon that was killed with its container has left its SAs and policies in the kernel.
      await flushKernel(namespace);
    }
    await rm(folder, { recursive: true, force: true });
    return true;
  }
}
