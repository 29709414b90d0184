// What keeps servers of different releases from misreading each other's rows. A row with a value that this release
// lacks stands for a newer server's write. `e2e/rolling.test.ts` does the same with two real releases.
import { randomUUID } from 'node:crypto';
import { sql } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { handle } from '../../src/bus/bus.js';
import { FEATURES } from '../../src/contract/features.js';
import { agentTopic, inspectConnection } from '../../src/contract/methods.js';
import { NO_TRAFFIC } from '../../src/model/diagnostics.js';
import { VERSION } from '../../src/runtime/version.js';
import { recordFeatureUse } from '../../src/server/cluster/feature-uses.js';
import { ServerRegistration } from '../../src/server/cluster/registration.js';
import { SERVER_DOWN_TIME_MS } from '../../src/server/cluster/servers.js';
import { serverGauges } from '../../src/server/metrics.js';
import { StorageFault } from '../../src/server/store/failures.js';
import { CONNECTIONS, newServer, newSite } from '../support/api.js';

const FEATURE = 'ikepolicy.pfs=group99';

function registrationOn({ cloud }, host, changes = {}) {
  const causes = [];
  const onTooOld = (cause) => causes.push(cause.message);
  const registration = new ServerRegistration({ ...cloud, host, address: '0.0.0.0:9696', onTooOld, ...changes });
  onTestFinished(() => registration.stop());
  return Object.assign(registration, { causes });
}

/** Sets a policy's group as a newer server would. */
async function setGroup({ cloud }, db, id, pfs) {
  const before = await db.selectFrom('ikepolicies').selectAll().where('id', '=', id).executeTakeFirstOrThrow();
  await db.updateTable('ikepolicies').set({ pfs }).where('id', '=', id).execute();
  await recordFeatureUse(db, cloud.now, 'ikepolicies', { ...before, pfs }, before);
}

async function withPolicy() {
  const server = await newServer();
  const { id } = await server.member.create('vpn/ikepolicies');
  return { ...server, id, use: (pfs = 'group99') => server.cloud.store.write((db) => setGroup(server, db, id, pfs)) };
}

test('admins see each server until it stops, or until another takes its address', async () => {
  const server = await newServer();
  const { admin, member, refuses, clock, cloud } = server;
  const [crashed, other, successor] = ['one', 'two', 'one'].map((host) => registrationOn(server, host));
  await crashed.start();
  clock.now += SERVER_DOWN_TIME_MS;
  await other.start();
  expect(await admin.get('vpn/servers')).toMatchObject([
    { host: 'one', alive: false },
    { host: 'two', alive: true, version: VERSION, features: FEATURES },
  ]);
  const { series } = (await serverGauges(cloud).totals()).find(({ name }) => name === 'culvert_server_alive');
  expect(series.map(([{ host, version }, alive]) => `${host} ${version} ${alive}`)).toEqual([
    `one ${VERSION} 0`,
    `two ${VERSION} 1`,
  ]);
  await refuses(() => member.send('GET', 'vpn/servers'), 403, 'PolicyNotAuthorized');

  await successor.start();
  await successor.forgetPredecessors();
  await other.stop();
  expect(await admin.get('vpn/servers')).toMatchObject([{ host: 'one', alive: true }]);
});

test('a server that lacks a feature blocks it only while it is alive, and cannot read once it has missed that', async () => {
  const server = await withPolicy();
  const [stopped, frozen] = ['stopped', 'frozen'].map((host) => registrationOn(server, host));
  for (const each of [stopped, frozen]) await each.start();
  await expect(server.use()).rejects.toMatchObject({
    status: 409,
    message: expect.stringMatching(`${FEATURE} .*: frozen \\(${VERSION}\\), stopped \\(`),
  });
  await stopped.stop();
  server.clock.now += SERVER_DOWN_TIME_MS;
  const read = () => frozen.store.read((db) => db.selectFrom('ikepolicies').select('pfs').execute());
  expect(await read()).toHaveLength(1);
  await server.use();
  await expect(read()).rejects.toThrow(FEATURE);
  expect(frozen.causes).toEqual([expect.stringContaining(FEATURE)]);
});

test('an older server starts again once nothing uses the feature', async () => {
  const server = await withPolicy();
  const older = registrationOn(server, 'older');
  for (const end of [() => server.use('group14'), () => server.member.remove('vpn/ikepolicies', server.id)]) {
    await server.use();
    await expect(older.start()).rejects.toThrow(`${FEATURE} (ikepolicies ${server.id})`);
    expect(await server.admin.get('vpn/servers')).toEqual([]);
    await end();
    await older.start();
    await older.stop();
  }
  expect(await server.cloud.store.read((db) => db.selectFrom('feature_uses').selectAll().execute())).toEqual([]);
});

test.each(['start', 'use'])('of a start and a first use that overlap, only the first succeeds: %s', async (first) => {
  const server = await withPolicy();
  const { store } = server.cloud;
  const sides = {
    start: (on) => registrationOn(server, 'older', { store: on }).start(),
    use: (on) => on.write((db) => setGroup(server, db, server.id, 'group99')),
  };
  const isWaiting = async () => {
    const query = sql`select 1 from information_schema.processlist where info like 'update _servers_lock_ %'`;
    return (await store.read((db) => query.execute(db))).rows.length > 0;
  };
  // The second begins when the first has done all but commit.
  let second = null;
  const write = (work) =>
    store.write(async (db) => {
      const result = await work(db);
      if (second) return result;
      let ended = false;
      second = Promise.allSettled([sides[first === 'use' ? 'start' : 'use'](store)]).finally(() => (ended = true));
      if (store.shared) await expect.poll(async () => ended || isWaiting()).toBe(true);
      return result;
    });
  await sides[first]({ write, gatedBy: () => store });
  expect((await second)[0].reason?.message).toContain(FEATURE);
});

test('a server starts on a database that it cannot write, but not if it lacks a feature in use', async () => {
  const server = await withPolicy();
  const { store } = server.cloud;
  const write = () => Promise.reject(new StorageFault('full', 'no space'));
  const full = { write, read: (work) => store.read(work), gatedBy: (gate) => store.gatedBy(gate) };
  await registrationOn(server, 'older', { store: full }).start();
  await server.use();
  await expect(registrationOn(server, 'older', { store: full }).start()).rejects.toThrow(FEATURE);
});

test('a write that changes no feature sends no statement for features', async () => {
  const noDatabase = undefined;
  const [plain, special] = ['group14', 'group99'].map((pfs) => ({ id: randomUUID(), pfs }));
  expect(await recordFeatureUse(noDatabase, Date.now, 'ikepolicies', plain)).toBe(false);
  expect(await recordFeatureUse(noDatabase, Date.now, 'ikepolicies', { ...special, name: 'x' }, special)).toBe(false);

  const { connect, member, cloud } = await newSite();
  await member.update(CONNECTIONS, (await connect()).id, { initiator: 'response-only' });
  const locks = await cloud.store.read((db) => db.selectFrom('servers_lock').select('revision').execute());
  expect(locks).toEqual([{ revision: 0 }]);
});

test("an agent's version shows, and is null for one that does not say", async () => {
  const { admin, beat, cloud } = await newServer();
  await beat('first-release');
  await beat('newer', { version: '9.0.0', features: [FEATURE] });
  expect(await admin.get('agents')).toMatchObject([
    { version: null, features: [] },
    { version: '9.0.0', features: [FEATURE] },
  ]);
  const { series } = (await serverGauges(cloud).totals()).find(({ name }) => name === 'culvert_agent_info');
  expect(series.map(([{ version }]) => version)).toEqual(['', '9.0.0']);
});

test("a newer agent's unknown engine, keys and events cost nothing else of what it says", async () => {
  const { admin, member, beat, connect, cloud } = await newSite();
  const none = { ikepolicy: [], ipsecpolicy: [], pfs_apart: [], more: [] };
  const engines = [{ name: 'iked', version: '7', lacks: { v1: none, v2: none, v3: none }, more: 1 }];
  await beat('host-1', { version: '9.0.0', engine: 'iked', engines, esp: 'offloaded', more: {} });
  expect(await admin.get('agents')).toMatchObject([
    { version: '9.0.0', configurations: { engines: [{ name: 'iked' }] } },
  ]);

  const { id } = await connect();
  const at = new Date().toISOString();
  const events = ['ike_up', 'bgp_up'].map((kind) => ({ at, kind, message: '', count: 1 }));
  const lists = { ike_sas: [], child_sas: [], pairs: [], traffic_history: [], events, more: [] };
  const inspection = { ...NO_TRAFFIC, ...lists, packets_in: 7, observed_at: at, counted_since: at, engine: 'iked' };
  cloud.bus.serve(agentTopic('host-1'), new Map([handle(inspectConnection, () => ({ fresh: true, inspection }))]));
  const answer = await member.get(`${CONNECTIONS}/${id}/diagnostics`);
  expect(answer).toMatchObject({ source: 'live', packets_in: 7, engine: 'iked', events });
});

test('a router goes to an agent that has the features that its connections require', async () => {
  const { admin, member, beat, connect, cloud, usual, router } = await newSite();
  await beat('host-2', { features: ['generation'] });
  await beat('host-3', { features: [FEATURE] });
  const hosts = async () => (await admin.get(`routers/${router.id}/vpn-agents`)).map(({ host }) => host);
  await connect();
  expect(await hosts()).toEqual(['host-1']);
  const { id } = await member.create('vpn/ikepolicies');
  await cloud.store.write((db) => setGroup({ cloud }, db, id, 'group99'));
  await member.create(CONNECTIONS, { ...usual, ikepolicy_id: id });
  expect(await hosts()).toEqual(['host-3']);
});
