/**
 * The charon process of one router. Every file is named `charon.*`, as that is what Debian's AppArmor profile lets
 * it open in /run.
 */
import { rm } from 'node:fs/promises';
import type { DaemonHome } from '../engine.js';
import { IkeProcess } from '../process.js';

export class CharonProcess extends IkeProcess {
  constructor(home: DaemonHome) {
    super('charon', 'ike', home);
  }

  /** Gives a function that throws, with the daemon's last words, once it has ended. */
  async start(settings: string): Promise<() => Promise<void>> {
    await this.prepare(settings);
    await rm(this.file('vici'), { force: true });
    return this.launch([], { STRONGSWAN_CONF: '/run/charon.conf' });
  }
}
