/** The pluto process of one gateway. */
import { mkdir, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../../../linux/run.js';
import { unlessMissing } from '../../../runtime/failure.js';
import type { DaemonContext } from '../engine.js';
import { IkeProcess } from '../process.js';
import { section } from './plan.js';

/**
 * This holds no text from a tenant. With `uniqueids`, a `%any` peer that calls from a new address replaces its old SAs,
 * which would otherwise hold its subnets. It acts only within one conn, so no peer can end another's tunnels by it.
 */
export const SETTINGS = section('config setup', {
  'ikev1-policy': 'accept',
  'dnssec-enable': 'no',
  'audit-log': 'no',
  uniqueids: 'yes',
  nhelpers: 1,
  logfile: '/run/pluto.log',
  logappend: 'yes',
  secretsfile: '/run/pluto.secrets',
  nssdir: '/run/nss',
  ipsecdir: '/run/pluto',
  dumpdir: '/run/pluto',
});

export const ARGUMENTS = ['--nofork', '--config', '/run/pluto.conf', '--rundir', '/run/pluto'];

export class PlutoProcess extends IkeProcess {
  constructor(context: DaemonContext) {
    super('pluto', 'pluto', context);
  }

  /** Returns a function that throws, with the end of the daemon's log, if the daemon has exited. */
  async start(): Promise<() => Promise<void>> {
    await this.prepare(SETTINGS);
    const [runtime, nss] = [join(this.folder, 'pluto'), join(this.folder, 'nss')];
    // If an old pid file is there, the daemon assumes that another pluto is running.
    await rm(runtime, { recursive: true, force: true });
    await mkdir(runtime, { mode: 0o700 });
    // It does all its cryptography through NSS, which wants a database even if nothing is kept in it.
    if (!(await unlessMissing(stat(join(nss, 'ready'))))) {
      await rm(nss, { recursive: true, force: true });
      await mkdir(nss, { mode: 0o700 });
      await run('certutil', ['-N', '-d', `sql:${nss}`, '--empty-password']);
      await writeFile(join(nss, 'ready'), '');
    }
    for (const file of ['secrets', 'log']) await writeFile(this.file(file), '', { flag: 'a', mode: 0o600 });
    return this.launch(ARGUMENTS, {});
  }

  /**
   * The control socket's path, or undefined until it exists. It leads through /proc, because the folder's own path may
   * be too long for a socket.
   */
  async socket(): Promise<string | undefined> {
    const pid = await this.pid();
    const path = `/proc/${pid}/root/run/pluto/pluto.ctl`;
    return pid !== undefined && (await unlessMissing(stat(path))) ? path : undefined;
  }
}
