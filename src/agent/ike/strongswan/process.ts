/**
 * The charon process of one router. Every file is named `charon.*`, as that is what Debian's AppArmor profile lets
 * it open in /run.
 */
import { rm } from 'node:fs/promises';
import type { DaemonContext } from '../engine.js';
import { IkeProcess } from '../process.js';

export class CharonProcess extends IkeProcess {
  constructor(context: DaemonContext) {
    super('charon', 'ike', context);
  }

  /** Gives a function that throws, with the daemon's last words, once it has ended. */
  async start(settings: string): Promise<() => Promise<void>> {
    await this.prepare(settings);
    await rm(this.file('vici'), { force: true });
    return this.launch([], { STRONGSWAN_CONF: '/run/charon.conf' });
  }
}
