/** A private MariaDB, with all its files in one folder. The sandbox keeps strangers out, so it has no accounts. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { commandLine } from '../linux/run.js';
import { requireSandbox } from './sandbox.js';
import { Service } from './service.js';

export interface LabMariadbOptions {
  readonly dir: string;
  readonly port?: number;
  /** More options of the server. */
  readonly flags?: readonly string[];
}

export class LabMariadb extends Service {
  /** For `[database] connection`. */
  readonly url: string;
  #isNew = true;

  constructor({ dir, port = 3306, flags = [] }: LabMariadbOptions) {
    requireSandbox();
    mkdirSync(join(dir, 'data'), { recursive: true });
    writeFileSync(join(dir, 'init.sql'), 'create database if not exists culvert;\n');
    const args = [
      ...['--no-defaults', '--user=root', '--skip-grant-tables', '--skip-name-resolve', '--skip-log-error'],
      ...[
        `--datadir=${dir}/data`,
        `--tmpdir=${dir}`,
        `--init-file=${dir}/init.sql`,
        '--socket=socket',
        '--pid-file=pid',
      ],
      ...['--bind-address=127.0.0.1', `--port=${port}`, '--innodb-buffer-pool-size=64M', '--innodb-log-file-size=16M'],
      ...flags,
    ];
    const command = commandLine('mariadbd', args, undefined);
    super({ name: 'MariaDB', command, logPath: join(dir, 'log'), ready: /ready for connections/ });
    this.url = `mysql://culvert@127.0.0.1:${port}/culvert`;
  }

  /** New data files survive a kill only once they have been closed. */
  override async start(): Promise<void> {
    await super.start();
    if (!this.#isNew) return;
    this.#isNew = false;
    await this.stop();
    await super.start();
  }
}
