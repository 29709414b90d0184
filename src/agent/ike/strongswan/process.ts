/**
 * The charon process of one gateway. Every file is named `charon.*`, because Debian's AppArmor profile lets it open
 * only those in /run.
 */
import { rm } from 'node:fs/promises';
import type { DaemonContext } from '../engine.js';
import { IkeProcess } from '../process.js';

export class CharonProcess extends IkeProcess {
  constructor(context: DaemonContext) {
    super('charon', 'ike', context);
  }

  /** Returns a function that throws, with the end of the daemon's log, if the daemon has exited. */
  async start(settings: string): Promise<() => Promise<void>> {
    await this.prepare(settings);
    await rm(this.file('vici'), { force: true });
    return this.launch([], { STRONGSWAN_CONF: '/run/charon.conf' });
  }
}
