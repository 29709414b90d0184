// Takes about 6 s.
// What Culvert does for replicated services, as far as a cluster of one node shows it. test/platforms has three.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Kysely, sql } from 'kysely';
import { type Connection, createConnection } from 'mysql2/promise';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { checkGalera, checkOvsdbCluster } from '../../src/cli/doctor/replication.js';
import { LabMariadb } from '../../src/lab/mariadb.js';
import { ip } from '../../src/linux/ip.js';
import { parseDatabaseUrl } from '../../src/model/database-url.js';
import { factOf } from '../../src/server/store/facts.js';
import { mariadbDialect } from '../../src/server/store/mariadb.js';
import { takeMigrationLock } from '../../src/server/store/migration-lock.js';
import { Store } from '../../src/server/store/store.js';
import { parseRemotes } from '../../src/wire/ovsdb/remote.js';
import { connectTo, NORTHBOUND, startCluster, startServer } from '../support/ovsdb-servers.js';

describe('on Galera', () => {
  const dir = mkdtempSync('/run/galera-');
  const flags = [
    ...['--wsrep-on', '--wsrep-provider=/usr/lib/galera/libgalera_smm.so', '--wsrep-cluster-address=gcomm://'],
    ...['--wsrep-node-name=only', '--wsrep-node-address=127.0.0.1', '--wsrep-provider-options=gcache.size=4M'],
    ...['--wsrep-dirty-reads', '--binlog-format=row', '--innodb-flush-log-at-trx-commit=0'],
  ];
  const server = new LabMariadb({ dir, flags });
  const url = parseDatabaseUrl(server.url);
  const insert = (db, name) => db.insertInto('facts').values({ name, value: 'set' }).execute();
  let store: Store;
  let admin: Connection;

  beforeAll(async () => {
    for (const schema of ['mysql', 'culvert']) mkdirSync(join(dir, 'data', schema));
    await server.launch();
    await server.says(/mariadbd: ready for connections/);
    admin = await createConnection(server.url);
    // Kysely's named lock would hold on one node only, so migrations must not depend on it.
    await admin.query("select get_lock('ea586330-2c93-47c8-908d-981d9d270f9d', 0)");
    store = await Store.open(url);
  });

  afterAll(async () => {
    admin.destroy();
    await server.kill();
    await store.close();
    rmSync(dir, { recursive: true });
  });

  async function breakConnection(db) {
    const { rows } = await sql`select connection_id() as id`.execute(db);
    await admin.query('kill ?', [rows[0].id]);
  }

  test('every session waits for the other nodes, and takes no dirty reads', async () => {
    const ask = async (db) =>
      (await sql`select @@wsrep_sync_wait as wait, @@wsrep_dirty_reads as dirty`.execute(db)).rows;
    for (const rows of [await store.read(ask), await store.write(ask)]) expect(rows).toEqual([{ wait: 15, dirty: 0 }]);
  });

  test.each(['read', 'write'])('a %s is run again after a conflict, and after a broken connection', async (kind) => {
    let attempts = 0;
    await store[kind](async (db) => {
      if (++attempts === 1) await sql`signal sqlstate '40001' set mysql_errno = 1213`.execute(db);
      if (attempts === 2) await sql`signal sqlstate '08S01' set mysql_errno = 1047`.execute(db);
      if (attempts === 3) await breakConnection(db);
      await factOf(db, 'cloud_id');
    });
    expect(attempts).toBe(4);
  });

  test('a write whose commit has no answer is not run again', async () => {
    let attempts = 0;
    const writing = store.write(async (db) => {
      attempts += 1;
      await insert(db, 'unanswered');
      await breakConnection(db);
    });
    await expect(writing).rejects.toThrow('The database is not available');
    expect(attempts).toBe(1);
  });

  test("a failed commit is an outage, and not the disk's fault", async () => {
    const failing = store.write((db) => sql`signal sqlstate 'HY000' set mysql_errno = 1180`.execute(db));
    await expect(failing).rejects.toThrow('The database is not available');
  });

  test('the lock for migrations has one holder at a time, and is taken from one that has died', async () => {
    const db = new Kysely({ dialect: mariadbDialect(url, 'migrate') });
    onTestFinished(() => db.destroy());
    const lockRow = async () => (await admin.query('select is_locked from kysely_migration_lock'))[0][0].is_locked;
    await admin.query('update kysely_migration_lock set is_locked = 1');
    const release = await takeMigrationLock(db, 10);
    let taken = false;
    const second = takeMigrationLock(db, 10).finally(() => (taken = true));
    // More renewals than a waiter gives a holder that is silent.
    await expect.poll(async () => (await lockRow()) % 256).toBeGreaterThan(50);
    expect(taken).toBe(false);
    await release();
    await (await second)();
    expect(await lockRow()).toBe(0);
  });

  test('doctor finds too few nodes, and commits that are not on disk', async () => {
    expect(await checkGalera(url)).toEqual([
      { level: 'warn', text: expect.stringContaining('Galera has 1 node') },
      { level: 'warn', text: expect.stringContaining('innodb_flush_log_at_trx_commit = 1 on only') },
    ]);
  });

  test('a node that has left its cluster is not read', async () => {
    await admin.query("set global wsrep_cluster_address = ''");
    await expect(store.read((db) => factOf(db, 'cloud_id'))).rejects.toThrow('not a working member');
    expect(await checkGalera(url)).toContainEqual({ level: 'warn', text: expect.stringContaining('load balancer') });
  });
});

describe("with several of OVN's servers", () => {
  test('a host that does not answer is passed over, however long the probe interval', async () => {
    await ip(undefined, [
      ['link', 'add', 'void', 'up', 'type', 'bridge'],
      ['address', 'add', '192.0.2.1/24', 'dev', 'void'],
      ['neighbour', 'add', '192.0.2.2', 'lladdr', '02:00:00:00:00:02', 'dev', 'void'],
    ]);
    const client = await connectTo([{ remote: 'tcp:192.0.2.2:6641' }, await startServer()], {
      probeMs: 0,
      timeoutMs: 600_000,
    });
    expect(client.connected).toBe(true);
  });

  test('doctor finds members that are not listed, do not answer, or are of another cluster', async () => {
    const [[member], standalone] = await Promise.all([startCluster(1), startServer()]);
    const check = (...remotes) =>
      checkOvsdbCluster({ remotes: parseRemotes(remotes.join()) }, NORTHBOUND, 'the option');
    const found = (level, text) => ({ level, text: expect.stringContaining(text) });
    const [alone, unlisted, mixed, silent] = await Promise.all([
      check(standalone.remote),
      check(member.remote),
      check(member.remote, standalone.remote),
      check(standalone.remote, 'unix:/run/no.sock'),
    ]);
    expect(alone).toEqual([]);
    expect(unlisted).toEqual([found('warn', 'List all its members in the option')]);
    expect(mixed).toEqual([found('fail', 'not all members of one cluster')]);
    expect(silent).toEqual([found('warn', 'unix:/run/no.sock of the option cannot be used')]);
  });
});
