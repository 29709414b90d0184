// One box's database, as the release before left it, under each command that opens it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { Kysely, Migrator, SqliteDialect } from 'kysely';
import { expect, onTestFinished, test, vi } from 'vitest';
import { checkDatabase } from '../../src/cli/doctor/state-checks.js';
import { backup, restore } from '../../src/cli/operator/backup.js';
import { rotateKey } from '../../src/cli/operator/rotate-key.js';
import { token } from '../../src/cli/operator/token.js';
import { openForServer } from '../../src/cli/wiring/open-database.js';
import { loadConfig } from '../../src/config/load.js';
import { newKey, Sealer } from '../../src/runtime/sealer.js';
import { peekSchema } from '../../src/server/store/peek.js';
import { scratchDir } from '../support/api.js';

const RELEASED = ['001-initial', '002-identity', '003-sharing', '004-neutron'];

async function olderBox({ hasRun = true } = {}) {
  const said = [];
  for (const stream of [process.stdout, process.stderr]) {
    const quiet = vi.spyOn(stream, 'write').mockImplementation((text) => said.push(text) > 0);
    onTestFinished(() => quiet.mockRestore());
  }
  const stateDir = scratchDir();
  const path = join(stateDir, 'culvert.db');
  const database = new Database(path);
  database.pragma('journal_mode = WAL');
  const db = new Kysely({ dialect: new SqliteDialect({ database }) });
  const migrations = {};
  for (const name of RELEASED) {
    const { up } = await import(`../../src/server/store/migrations/${name}.ts`);
    migrations[name] = { up: (schema) => up(schema, '') };
  }
  await new Migrator({ db, provider: { getMigrations: async () => migrations } }).migrateToLatest();
  const key = newKey();
  if (hasRun) {
    writeFileSync(join(stateDir, 'psk.key'), key);
    await db
      .insertInto('facts')
      .values({ name: 'psk_key_id', value: new Sealer(key, 'psk.key').keyId })
      .execute();
  }
  await db.destroy();
  const backups = () => readdirSync(stateDir).flatMap((name) => (/^backup-/.test(name) ? join(stateDir, name) : []));
  return { stateDir, path, key, said, backups };
}

const MIGRATING = {
  up: async ({ stateDir, said }) => (await openForServer(loadConfig({ stateDir }), (text) => said.push(text))).close(),
  token: ({ stateDir }) => token({ stateDir, project: 'demo', role: 'member' }),
  'rotate-key': ({ stateDir }) => rotateKey({ stateDir }),
};

test.each(Object.entries(MIGRATING))('%s first writes a backup that gives the older database back', async (_, run) => {
  const box = await olderBox();
  await run(box);
  expect((await peekSchema(box.path)).pending).toEqual([]);
  const [file] = box.backups();
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(box.said.join('')).toContain(`culvert restore --replace ${file}`);
  await MIGRATING.up(box);
  expect(box.backups()).toEqual([file]);

  const stateDir = scratchDir();
  await restore(file, { stateDir });
  expect((await peekSchema(join(stateDir, 'culvert.db'))).applied).toEqual(RELEASED);
  expect(readFileSync(join(stateDir, 'psk.key'), 'utf8')).toBe(box.key);
});

test.each(Object.entries(MIGRATING))('%s migrates nothing if the backup cannot be made', async (_, run) => {
  const box = await olderBox();
  rmSync(join(box.stateDir, 'psk.key'));
  await expect(run(box)).rejects.toThrow(
    /^The database was not migrated, as its backup .* could not be made: .*psk\.key/,
  );
  expect((await peekSchema(box.path)).applied).toEqual(RELEASED);
  expect(readdirSync(box.stateDir)).toEqual(['culvert.db']);
});

test('nothing is migrated while another process has the database open, even an idle one', async () => {
  const box = await olderBox();
  const script = `globalThis.db = require('better-sqlite3')(process.argv[1]);
    console.log(db.prepare('select * from facts').all());
    process.stdin.resume();`;
  const older = spawn(process.execPath, ['-e', script, box.path]);
  onTestFinished(() => void older.kill());
  await once(older.stdout, 'data');
  const outcomes = await Promise.allSettled(Object.values(MIGRATING).map((run) => run(box)));
  for (const { reason } of outcomes) expect(reason?.message).toContain('Stop the older Culvert first');
  expect((await peekSchema(box.path)).applied).toEqual(RELEASED);
  expect(box.backups()).toEqual([]);

  // What a killed server leaves is no obstacle.
  older.kill('SIGKILL');
  await once(older, 'exit');
  await MIGRATING.up(box);
  expect(box.backups()).toHaveLength(1);
});

test('backup and doctor leave an older database as it is', async () => {
  const { stateDir, path } = await olderBox();
  await backup(join(scratchDir(), 'backup.gz'), { stateDir });
  const findings = await checkDatabase(loadConfig({ stateDir, listen: '127.0.0.1:1' }));
  expect(findings).toContainEqual({ level: 'warn', text: expect.stringContaining('backs it up and migrates it') });
  expect((await peekSchema(path)).applied).toEqual(RELEASED);
});

test('a database that only `token` has used is backed up too, and can be used after a restore', async () => {
  const box = await olderBox({ hasRun: false });
  await MIGRATING.token(box);
  const stateDir = scratchDir();
  await restore(box.backups()[0], { stateDir });
  expect(await MIGRATING.token({ stateDir })).toBe(0);
});

test('a new database needs no backup', async () => {
  const stateDir = scratchDir();
  await MIGRATING.up({ stateDir, said: [] });
  expect(readdirSync(stateDir)).toEqual(['culvert.db']);
});
