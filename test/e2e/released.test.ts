// The built program on the databases and backups that the release made. test/released/README.md describes them.
// Takes about 25 s.
import { copyFileSync, existsSync, mkdtempSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { createConnection } from 'mysql2/promise';
import { afterAll, describe, expect, onTestFailed, onTestFinished, test } from 'vitest';
import { connect, readCloud } from '../../dist/client/clouds.js';
import { LabMariadb } from '../../dist/lab/mariadb.js';
import { OvnCentral } from '../../dist/lab/ovn.js';
import { LAB_BUS, SocketBus } from '../../dist/lab/socket-bus.js';
import { parseDatabaseUrl } from '../../dist/model/database-url.js';
import { createLog } from '../../dist/runtime/log.js';
import { Store } from '../../dist/server/store/store.js';
import { fixtureFile, fixtureRecords, fixtureText } from '../released/release.js';
import { RIGHTS, readStoredValues, tryCredentials } from '../released/stored-values.js';
import { culvert, startCulvert } from '../support/culvert.js';

const CLOUDS = ['sqlite-l3', 'sqlite-ovn', 'mariadb-l3', 'mariadb-ovn'];
const RELEASED_MIGRATIONS = 4;
const KEYSTONE = 'http://127.0.0.1:5000';
const mysqlUrl = (database) => `mysql://culvert@127.0.0.1/${database}`;

const mariadb = new LabMariadb({ dir: mkdtempSync('/run/mariadb-') });
const ovn = new OvnCentral(mkdtempSync('/run/ovn-'), '127.0.0.1');
await Promise.all([mariadb.start(), ovn.start()]);
// With OVN's northbound database away, as it was when the fixtures were made, the stored status holds still.
await ovn.northbound.kill();
const root = await createConnection({
  host: '127.0.0.1',
  user: 'culvert',
  multipleStatements: true,
  charset: 'utf8mb4',
});
afterAll(() => root.destroy());

const loadDump = (database, sql) =>
  root.query(`drop database if exists ${database}; create database ${database}; use ${database}; ${sql}`);

/** An empty state directory, and the flags of a server on it that suits the fixture. */
function newState(part) {
  const dir = mkdtempSync('/run/state-');
  const settings = [
    '[DEFAULT]\nl3_ha_network_physical_name = ha',
    `[culvert]\nprovider = ${/ovn|neutron/.test(part) ? 'ovn' : 'l3'}`,
    `[ovn]\novn_nb_connection = ${ovn.northboundRemote}\novn_sb_connection = ${ovn.southboundRemote}`,
    part.startsWith('mariadb') ? `[database]\nconnection = ${mysqlUrl('culvert')}` : '',
    part.endsWith('neutron')
      ? `[DEFAULT]\nauth_strategy = keystone\ntransport_url = rabbit://127.0.0.1/
[culvert]\nnetwork_core = neutron\nneutron_url = ${KEYSTONE}
[keystone_authtoken]\nauth_url = ${KEYSTONE}\nusername = culvert\npassword = secret\nproject_name = service`
      : '',
  ];
  writeFileSync(join(dir, 'culvert.conf'), settings.join('\n'));
  return { dir, flags: ['--state-dir', dir, '--config-file', join(dir, 'culvert.conf')] };
}

/** The state as the release left it. `query` reads its database. */
async function loadState(part) {
  const state = newState(part);
  for (const name of ['psk.key', 'clouds.yaml']) {
    if (existsSync(fixtureFile(part, name))) copyFileSync(fixtureFile(part, name), join(state.dir, name));
  }
  const dump = fixtureText(part, 'database.sql');
  const tables = [...dump.matchAll(/^CREATE TABLE (?:IF NOT EXISTS )?\W(\w+)/gm)].map(([, name]) => name);
  if (part.startsWith('mariadb')) {
    await loadDump('culvert', dump);
    return { ...state, tables, query: async (sql) => (await root.query(sql))[0] };
  }
  const query = async (sql, run = (db) => db.prepare(sql).all()) => {
    const db = new Database(join(state.dir, 'culvert.db'));
    try {
      return run(db);
    } finally {
      db.close();
    }
  };
  await query(dump, (db) => db.exec(dump));
  return { ...state, tables, query };
}

/** As a server's start does, but with nothing that a server would go on to change. */
async function migrate(part, dir) {
  const place = part.startsWith('mariadb') ? parseDatabaseUrl(mysqlUrl('culvert')) : join(dir, 'culvert.db');
  await (await Store.open(place)).close();
}

/** Starts a server, and asks it all that the release's was asked. Gives its URL. */
async function expectSameAnswers(part, { dir, flags }, adminToken, options?) {
  const server = startCulvert(['server', ...flags], { env: { ...process.env, [LAB_BUS]: join(dir, 'bus') } });
  onTestFailed(() => console.error(server.output.stdout + server.output.stderr));
  onTestFinished(async () => {
    server.child.kill('SIGKILL');
    await server.done;
  });
  const [, url] = await server.says(/"url":"([^"]+)"/);
  const answers = Object.fromEntries(fixtureRecords(part, 'answers.jsonl'));
  expect(await readStoredValues(url, adminToken, options)).toMatchObject(answers);

  // A released agent gets each router as before, with its keys. The revision only has to rise.
  const bus = new SocketBus(join(dir, 'bus'), 'agent', createLog('silent'));
  onTestFinished(() => bus.close());
  await expect.poll(() => bus.connected).toBe(true);
  for (const { args, router } of fixtureRecords(part, 'routers.jsonl')) {
    const sent = await bus.call('ipsec_driver', 'get_router_on_host', args);
    expect(sent).toMatchObject({ ...router, revision: expect.toSatisfy((revision) => revision >= router.revision) });
  }
  return url;
}

async function expectCloudIntact(part, state) {
  const [credentials] = fixtureRecords(part, 'credentials.jsonl');
  const url = await expectSameAnswers(part, state, credentials.tokens.admin);
  expect(await tryCredentials(url, credentials)).toEqual(RIGHTS);
  const admin = await connect(readCloud(join(state.dir, 'clouds.yaml')));
  expect((await admin.request('GET', 'agents')).agents).toHaveLength(2);
}

test.each([...CLOUDS, 'sqlite-failover', 'mariadb-neutron'])(
  'migrating %s keeps every value of every row',
  async (part) => {
    const { dir, tables, query } = await loadState(part);
    const before = await Promise.all(tables.map((table) => query(`select * from ${table}`)));
    await migrate(part, dir);
    expect((await query('select name from kysely_migration')).length).toBeGreaterThan(RELEASED_MIGRATIONS);
    for (const [index, table] of tables.entries()) {
      const rows = before[index].map((row) => expect.objectContaining(row));
      expect(await query(`select * from ${table}`), table).toEqual(expect.arrayContaining(rows));
    }
  },
);

test.each(CLOUDS)('a server on %s gives every value, and takes every token and password', async (part) => {
  await expectCloudIntact(part, await loadState(part));
});

test.each(['sqlite-l3', 'sqlite-ovn'])(
  'the backup of %s is restored with every value, token and password',
  async (part) => {
    const state = newState(part);
    expect(await culvert(['restore', fixtureFile(part, 'backup.gz'), ...state.flags])).toMatchObject({ status: 0 });
    await expectCloudIntact(part, state);
  },
);

describe('beside Neutron', () => {
  const part = 'mariadb-neutron';

  /** A Keystone that takes any token for an admin's, at the address of a Neutron that answers only for its agents. */
  function startKeystone() {
    const times = { issued_at: '2020-01-01T00:00:00Z', expires_at: '2999-01-01T00:00:00Z' };
    const token = { ...times, user: { id: 'culvert' }, project: { id: 'service' }, roles: [{ name: 'admin' }] };
    const server = createServer(({ method, url }, response) => {
      if (url.startsWith('/v2.0/agents')) return response.end(JSON.stringify({ agents: [], agents_links: [] }));
      if (!url.startsWith('/v3/auth/tokens')) return response.writeHead(503).end();
      response
        .writeHead(method === 'POST' ? 201 : 200, { 'x-subject-token': 'service' })
        .end(JSON.stringify({ token }));
    }).listen(new URL(KEYSTONE).port, '127.0.0.1');
    onTestFinished(() => void server.close().closeAllConnections());
  }

  test('a server gives every value', async () => {
    startKeystone();
    await expectSameAnswers(part, await loadState(part), 'admin', { besideNeutron: true });
  });

  test("by the release's ledger, a second import finds nothing changed, and follows what changes in Neutron", async () => {
    await loadDump('neutron', fixtureText(part, 'neutron.sql'));
    const runImport = async ({ dir, flags }) => {
      await migrate(part, dir);
      const { status, stdout, stderr } = await culvert(['import', '--from', mysqlUrl('neutron'), ...flags]);
      expect([status, stderr]).toEqual([0, '']);
      return stdout;
    };
    const ledger = 'select * from culvert.imported order by item';
    const state = await loadState(part);
    const pinned = await state.query(ledger);
    expect(await runImport(state)).toContain('Made 0 change(s).');
    expect(await state.query(ledger)).toEqual(pinned);

    // An object whose digest no longer matched would count as changed in Culvert, and would be kept as it is.
    for (const table of ['vpn_endpoint_groups', 'vpnservices', 'ipsec_site_connections']) {
      await root.query(`update neutron.${table} set description = 'followed'`);
    }
    for (const table of ['ikepolicies', 'ipsecpolicies']) {
      await root.query(`update neutron.${table} set description = 'followed' where name = 'spare'`);
    }
    await root.query("update neutron.ml2_port_bindings set host = 'host-9'");
    const report = await runImport(await loadState(part));
    expect(report).not.toContain('Changed in Culvert');
    // Two groups, two services, two connections, two policies and two routers.
    expect(report).toContain('Made 10 change(s).');
  });
});
