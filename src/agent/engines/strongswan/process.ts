/**
 * The charon process of one router. Every file is named `charon.*`, as that is what Debian's AppArmor profile lets
 * it open in /run.
 */
import { rm } from 'node:fs/promises';
import { IkeProcess } from '../process.js';

export class CharonProcess extends IkeProcess {
  constructor(folder: string, namespace: string) {
    super('charon', folder, namespace);
  }

  /** Gives a function that throws, with the daemon's last words, once it has ended. */
  async start(): Promise<() => Promise<void>> {
    await this.end();
    return this.launch([], { STRONGSWAN_CONF: '/run/charon.conf' });
  }

  override async end(graceMs?: number): Promise<void> {
    await super.end(graceMs);
    await rm(this.file('vici'), { force: true });
  }
}
