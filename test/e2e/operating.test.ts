// Key rotation, backup and restore, with the built program and real tunnels.
// Takes about 60 s.
import { chmodSync, copyFileSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { prepareConnection } from '../../dist/lab/provisioning.js';
import { certificate } from '../../dist/model/certificates.js';
import { ikePolicy, siteConnection } from '../../dist/model/vpn.js';
import { newKey } from '../../dist/runtime/sealer.js';
import { scratchDir } from '../support/api.js';
import { Box, culvert, startCulvert } from '../support/culvert.js';
import { startPing } from '../support/ping.js';
import { Pki } from '../support/pki.js';
import { newCloud, newWorld, prove, spisOf } from '../support/tunnels.js';
import { PSK } from '../support/world.js';

async function run(stateDir, ...args) {
  const { status, stdout, stderr } = await culvert([...args, '--state-dir', stateDir]);
  return `${status} ${stdout}${stderr}`;
}

const keysIn = (stateDir) => readFileSync(join(stateDir, 'psk.key'), 'utf8').trim().split('\n');
const filesIn = (dir) =>
  readdirSync(dir, { withFileTypes: true }).map((entry) => [
    entry.name,
    entry.isFile() && readFileSync(join(dir, entry.name), 'latin1'),
  ]);

/** Calls `step` over and over until the function that it gives is called, which says how often that was. */
function meanwhile(step) {
  let stopped = false;
  const running = (async () => {
    let count = 0;
    while (!stopped) await step(count++);
    return count;
  })();
  running.catch(() => undefined);
  return () => {
    stopped = true;
    return running;
  };
}

/** Keeps changing the key of a connection that has no peer, and reading it back, by way of each of `apis`. */
async function keepRekeying(world, apis) {
  const desired = {
    peerAddress: '203.0.113.99',
    peerCidrs: ['10.99.0.0/24'],
    psk: 'first',
    subnetIds: [world.subnets.a],
  };
  const { id } = await world.api.create(siteConnection, await prepareConnection(world.api, world.site, desired));
  return meanwhile(async (count) => {
    await apis[count % apis.length].update(siteConnection, id, { psk: `key ${count}` });
    expect((await apis[(count + 1) % apis.length].show(siteConnection, id)).psk).toBe(`key ${count}`);
  });
}

test('the key is rotated under a running box, also after rotations were killed, and no packet is lost', async () => {
  const world = await newWorld();
  const { box } = world;
  const peer = await world.addPeer(2);
  const { id } = await world.tunnelTo(peer);
  const spis = spisOf(await peer.children());
  const [oldKey] = keysIn(box.dir);
  const storedText = () =>
    filesIn(box.dir)
      .filter(([name]) => name.startsWith('culvert.db'))
      .join();
  const [oldSealed] = /[\da-f]{8}:[\w+/]{60}/.exec(storedText());
  const traffic = await startPing('host-a', peer.host);
  const stopRekeying = await keepRekeying(world, [world.api]);

  for (const delayMs of [0, 5, 20]) {
    const { child, done } = startCulvert(['rotate-key', '--state-dir', box.dir]);
    child.stdout.once('data', () => setTimeout(() => child.kill('SIGKILL'), delayMs));
    expect((await done).stdout).toContain('has the new key');
    expect((await world.api.show(siteConnection, id)).psk).toBe(PSK);
  }
  expect(await run(box.dir, 'rotate-key')).toMatch(/^0 .*Every PSK is under the key/s);
  expect(await run(box.dir, 'rotate-key', '--drop-old')).toMatch(/^0 Dropped [1-4] old/);
  expect(await stopRekeying()).toBeGreaterThan(1);

  expect((await traffic.stop()).lost).toEqual([]);
  expect(spisOf(await peer.children())).toEqual(spis);
  expect(keysIn(box.dir)).toEqual([expect.not.stringContaining(oldKey)]);
  expect(statSync(join(box.dir, 'psk.key')).mode & 0o777).toBe(0o600);
  expect(storedText().includes(oldSealed)).toBe(false);

  // From the new key alone, the tunnel is negotiated anew.
  await box.stop();
  process.kill(box.daemonPid(world.site.routerId), 'SIGKILL');
  await box.start();
  await prove(world, peer);
  expect((await world.api.show(siteConnection, id)).psk).toBe(PSK);
  expect(box.log).toMatch(
    /"audit":{[^}]*"user_id":"\w+"[^}]*"action":"update_ipsec_site_connection"[^}]*"fields":\["psk"\]/,
  );
});

test("a cluster's servers follow a rotation, and keep a quota between them", async () => {
  const cloud = await newCloud({ provider: 'ovn', cluster: true, hosts: 1, config: '[quotas]\nquota_ikepolicy = 5\n' });
  const { lab } = cloud;
  const apis = [lab.admin(0), lab.admin(1)];
  await cloud.addOverlay(lab.hosts[0]);
  await cloud.addSite();
  const peer = await cloud.addPeer(2);
  const { id } = await cloud.tunnelTo(peer);
  const stopRekeying = await keepRekeying(cloud, apis);

  // The command runs where no server does, so the servers have the new key only once it is copied.
  const elsewhere = scratchDir();
  const copy = (from, to) => copyFileSync(join(from, 'psk.key'), join(to, 'psk.key'));
  const rotate = (...flags) => run(elsewhere, 'rotate-key', '--config-file', lab.configFile, ...flags);
  copy(lab.stateDir, elsewhere);
  chmodSync(join(elsewhere, 'psk.key'), 0o640);
  expect(await rotate()).toMatch(/^0 .*not in use yet.*--copied/s);
  copy(elsewhere, lab.stateDir);
  expect(await rotate('--copied')).toMatch(/^0 Every PSK is under the key/);
  expect(await rotate('--drop-old')).toMatch(/^0 Dropped 1 old/);
  expect(statSync(join(elsewhere, 'psk.key')).mode & 0o777).toBe(0o640);
  copy(elsewhere, lab.stateDir);
  expect(await stopRekeying()).toBeGreaterThan(1);
  await lab.servers[1].service.kill();
  await lab.servers[1].service.start();
  for (const api of apis) expect((await api.show(siteConnection, id)).psk).toBe(PSK);
  await prove(cloud, peer);

  await Promise.allSettled(Array.from({ length: 20 }, (_, index) => apis[index % 2].create(ikePolicy, {})));
  const { quota } = await cloud.api.request('GET', 'quotas/admin/details');
  expect(quota).toMatchObject({ ikepolicy: { limit: 5, used: 5 }, network: { used: 2 }, subnet: { used: 4 } });
  await expect(apis[1].create(ikePolicy, {})).rejects.toMatchObject({ status: 409, type: 'OverQuota' });
  expect(await run(elsewhere, 'backup', join(elsewhere, 'b'), '--config-file', lab.configFile)).toMatch(
    /^1 .*mariadb-dump/,
  );
});

test('a backup of a busy box brings its tunnel back, after the key was changed and the old one dropped', async () => {
  const world = await newWorld();
  const { box, api } = world;
  const peer = await world.addPeer(2);
  const connection = await world.tunnelTo(peer);
  const file = join(scratchDir(), 'backup.gz');
  const stopWriting = meanwhile((count) => api.create(ikePolicy, { name: 'busy', description: `${count}` }));
  expect(await run(box.dir, 'backup', file)).toMatch(/^0 Wrote .*1 connection/);
  await stopWriting();
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(await run(box.dir, 'backup', file)).toMatch(/^1 .*exists already/);

  await api.create(ikePolicy, { name: 'later' });
  await world.update(connection, { psk: 'a mistake' });
  await world.down(connection, 'authentication_failed');
  for (const flags of [[], ['--drop-old']]) expect(await run(box.dir, 'rotate-key', ...flags)).toMatch(/^0 /);
  expect(await run(box.dir, 'restore', file, '--replace')).toMatch(/^1 .*already running/);
  await box.stop('SIGKILL');
  expect(await run(box.dir, 'restore', file)).toMatch(/^1 .*Add --replace/);
  const [, aside] = /^0 Restored.*before is in (.*)\.\n$/s.exec(await run(box.dir, 'restore', file, '--replace'));

  await box.start();
  await prove(world, peer);
  expect((await world.active(connection)).psk).toBe(PSK);
  const numbers = (await api.list(ikePolicy, 'name=busy')).map(({ description }) => Number(description));
  expect(numbers.length).toBeGreaterThan(0);
  expect(numbers.sort((a, b) => a - b)).toEqual([...numbers.keys()]);
  expect(await api.list(ikePolicy, 'name=later')).toEqual([]);
  // Reports and changes still get through, although the database has gone back in time.
  await world.update(connection, { psk: 'another mistake' });
  await world.down(connection, 'authentication_failed');

  // What was set aside is a whole state, with what only the write-ahead log held.
  expect(await run(aside, 'backup', `${file}.aside`)).toMatch(/^0 Wrote .*1 connection/);
  expect(gunzipSync(readFileSync(`${file}.aside`)).includes('later')).toBe(true);
});

test('a private key and a PPK come through a rotation and a backup, and are in no file in clear', async () => {
  const [world, pki] = [await newWorld(), new Pki()];
  onTestFinished(() => pki.remove());
  const { box, api } = world;
  const [peer, ca] = [await world.addPeer(2), await pki.authority('Bank')];
  const issue = (address) => ca.issue(`/CN=${address}`, { names: `IP:${address}` });
  const [{ key, chain }, ppk] = [await issue(world.gateway), { id: 'one', key: 'the post-quantum key' }];
  const { id } = await api.create(certificate, { private_key: key, chain });
  const connection = { certificate_id: id, peer_ca: ca.root, ppk_id: ppk.id, ppk: ppk.key };
  await world.tunnelTo(peer, { psk: null, connection }, { certificate: await issue(peer.address), ppk });
  const file = join(scratchDir(), 'backup.gz');
  for (const command of [['rotate-key'], ['rotate-key', '--drop-old'], ['backup', file]])
    expect(await run(box.dir, ...command)).toMatch(/^0 /);
  const stored = [gunzipSync(readFileSync(file)), filesIn(box.dir), box.log].join();
  expect([key.split('\n')[2], ppk.key].filter((secret) => stored.includes(secret))).toEqual([]);

  await box.stop();
  process.kill(box.daemonPid(world.site.routerId), 'SIGKILL');
  expect(await run(box.dir, 'restore', file, '--replace')).toMatch(/^0 Restored/);
  await box.start();
  await prove(world, peer);
});

test('a backup makes an empty directory a box, and a damaged one is refused and costs nothing', async () => {
  const box = await new Box().start();
  onTestFinished(() => box.destroy());
  const policy = await box.admin.create(ikePolicy, { name: 'kept' });
  const file = join(scratchDir(), 'backup.gz');
  expect(await run(scratchDir(), 'backup', file)).toMatch(/^1 .*Found no database/);
  expect(await run(box.dir, 'backup', file)).toMatch(/^0 /);
  await box.stop();

  const good = readFileSync(file);
  const image = gunzipSync(good).toString('latin1');
  const repacked = (text) => gzipSync(Buffer.from(text, 'latin1'));
  const [key] = keysIn(box.dir);
  // Renaming the last keeps the table's index in order.
  const newest = readdirSync('src/server/store/migrations').sort().at(-1).replace('.ts', '');
  // Among compressed bytes, a flipped bit can leave the contents as they were.
  const verbatim = gzipSync(gunzipSync(good), { level: 0 });
  const damaged = [
    [Buffer.alloc(0), /damaged/],
    [good.subarray(0, -1), /damaged/],
    [verbatim.map((byte, index) => (index === verbatim.length >> 1 ? byte ^ 1 : byte)), /damaged/],
    [readFileSync(join(box.dir, 'culvert.db')), /not a gzip file/],
    [gzipSync(readFileSync(join(box.dir, 'culvert.db'))), /a database without the keys/],
    [gzipSync(good), /compressed again/],
    [repacked('some other archive, long enough to have a header'), /not a database/],
    [repacked(image.slice(0, -4096)), /malformed|corrupt/],
    [repacked(image.replace(key, newKey().trim())), /keys do not open/],
    [repacked(image.replaceAll(newest, `9${newest.slice(1)}`)), /newer Culvert/],
  ];
  const before = filesIn(box.dir);
  for (const [bytes, cause] of damaged) {
    writeFileSync(`${file}.bad`, bytes);
    const said = await run(box.dir, 'restore', `${file}.bad`, '--replace');
    expect(said, String(cause)).toMatch(/^1 culvert: Nothing was changed[^\n]*\n$/);
    expect(said).toMatch(cause);
    expect(filesIn(box.dir)).toEqual(before);
  }

  const fresh = new Box();
  expect(await run(fresh.dir, 'restore', file)).toMatch(/^0 Restored[^\n]*\n$/);
  expect(readFileSync(join(fresh.dir, 'culvert.db'), 'latin1').includes(key)).toBe(false);
  for (const name of ['culvert.db', 'psk.key', 'clouds.yaml']) {
    expect(statSync(join(fresh.dir, name)).mode & 0o777).toBe(0o600);
  }
  fresh.url = box.url;
  await fresh.start();
  onTestFinished(() => fresh.destroy());
  expect(await fresh.admin.show(ikePolicy, policy.id)).toEqual(policy);
});
