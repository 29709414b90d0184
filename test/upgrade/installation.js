// Which version each process of a lab runs. As with a package, its path stays and what is behind the path changes.
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { releaseFile } from '../released/release.js';
import { BIN } from '../support/culvert.js';

export const RELEASED_BIN = releaseFile('bin/culvert.js');

/** The agents check their routers often, so that the new version's repairs run during a test too. */
export const CONFIG = '[ipsec]\nipsec_status_check_interval = 2\n';

export class Installation {
  #dir = mkdtempSync('/run/installation-');

  /** For a lab's options. Every process begins with the release. */
  binOf = (name) => {
    symlinkSync(RELEASED_BIN, join(this.#dir, name));
    return join(this.#dir, name);
  };

  /** Takes effect at the next start of these processes. */
  upgrade(...names) {
    for (const name of names) {
      rmSync(join(this.#dir, name));
      symlinkSync(BIN, join(this.#dir, name));
    }
  }

  /** All are stopped before any starts. */
  async upgradeServers({ servers }) {
    await Promise.all(servers.map(({ service }) => service.stop()));
    this.upgrade(...servers.map((_, index) => `server-${index + 1}`));
    await Promise.all(servers.map(({ service }) => service.start()));
  }
}
