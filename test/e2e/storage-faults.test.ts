// Takes about 30 s.
// Real databases on a disk that fills, fails or is damaged.
import { execFileSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, readFileSync, rmSync, statfsSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { Client } from '../../dist/client/api-client.js';
import { LabMariadb } from '../../dist/lab/mariadb.js';
import { scratchDir } from '../support/api.js';
import { Box, culvert, startCulvert } from '../support/culvert.js';

const POLICIES = 'vpn/ikepolicies';
const write = (api) => api.request('POST', POLICIES, { ikepolicy: { description: 'x'.repeat(255) } });
const read = (api) => api.request('GET', POLICIES);

function mountDisk(dir, megabytes) {
  mkdirSync(dir, { recursive: true });
  execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${megabytes}m`, 'tmpfs', dir]);
  return () => void execFileSync('umount', ['--lazy', dir]);
}

/** Gives the function that frees the space. */
function fill(dir) {
  const { bavail, bsize } = statfsSync(dir);
  writeFileSync(join(dir, 'filler'), Buffer.alloc(bavail * bsize));
  return () => rmSync(join(dir, 'filler'));
}

/** Overwrites a page with noise, and gives the function that puts it back. */
function damage(path, offset, length) {
  const put = (bytes) => {
    const file = openSync(path, 'r+');
    writeSync(file, bytes, 0, length, offset);
    closeSync(file);
  };
  const good = readFileSync(path).subarray(offset, offset + length);
  put(Buffer.alloc(length, 0xa5));
  return () => put(good);
}

function observe(url, flags) {
  const health = async () => {
    const answer = await fetch(`${url}/healthz`);
    return `${answer.status} ${await answer.text()}`;
  };
  const doctor = async () => (await culvert(['doctor', ...flags, '--listen', new URL(url).host])).stdout;
  return {
    /** Repeats `request` until it fails, as there may be room for a few more rows. */
    async fails(request, cause) {
      let error = null;
      for (let count = 0; !error && count < 2000; count++) await request().catch((each) => (error = each));
      expect(error).toMatchObject({ status: 503, type: 'ServiceUnavailable' });
      expect(error.message).toContain(`"message":"${cause}; tell the operator."`);
      expect(await health()).toMatch(new RegExp(`^503 .*"${cause}; tell the operator."`));
    },
    diagnoses: async (cause) => expect(await doctor()).toMatch(new RegExp(`^fail .*${cause}`, 'm')),
    /** With no other request, as a load balancer sends none. */
    async recovers(request) {
      await expect.poll(health).toMatch(/^200/);
      await request();
      expect(await doctor()).toContain('ok    The database is sound.');
    },
    health,
  };
}

const FULL = "The database's disk is full";
const CORRUPT = 'The database is corrupt';

test('a box says that its disk is full or failing, or a page is corrupt, and recovers', async () => {
  const box = new Box();
  const unmount = mountDisk(box.dir, 8);
  await box.start();
  onTestFinished(async () => {
    await box.stop('SIGKILL');
    unmount();
    mkdirSync(join(box.dir, 'routers'));
    await box.destroy();
  });
  const api = box.admin;
  const { fails, diagnoses, recovers, health } = observe(box.url, ['--state-dir', box.dir]);

  const free = fill(box.dir);
  await expect.poll(health).toMatch(/^503 .*disk is full/);
  await fails(() => write(api), FULL);
  await box.says(/database or disk is full \(SQLITE_FULL\)/);
  await diagnoses(FULL);
  await read(api);
  free();
  await recovers(() => write(api));

  // The kernel refuses writes of the running process, as it does once a file system has turned read-only.
  const limit = (bytes) => execFileSync('prlimit', ['--pid', `${box.pid}`, `--fsize=${bytes}:`]);
  limit(0);
  await fails(() => write(api), "The database's disk fails to read or write");
  await diagnoses('fails to read or write');
  limit('unlimited');
  await recovers(() => write(api));
  expect(box.log).not.toContain('cannot rollback');

  await box.stop();
  const path = join(box.dir, 'culvert.db');
  const database = new Database(path);
  const page = database.prepare("select rootpage from sqlite_master where name = 'ikepolicies'").pluck().get();
  database.close();
  await write((await box.start()).admin);
  await box.stop();
  const repair = damage(path, (page - 1) * 4096, 4096);
  await diagnoses(CORRUPT);
  await box.start();
  await fails(() => read(api), CORRUPT);
  // Only the health check's own pass over the database names the page.
  await expect.poll(async () => `${await health()} ${box.log}`).toMatch(/^503 .*corrupt: [^"]*[Pp]age/s);
  repair();
  await recovers(() => read(api));

  await box.stop();
  execFileSync('mount', ['-o', 'remount,ro', box.dir]);
  await diagnoses('read-only');
});

test('a server says that MariaDB is full, read-only or corrupt, and recovers', async () => {
  const [dir, stateDir] = [scratchDir(), scratchDir()];
  const data = join(dir, 'data');
  onTestFinished(mountDisk(data, 128));
  let mariadb = new LabMariadb({ dir });
  onTestFinished(() => mariadb.kill());
  const restart = async (flags = [], meanwhile = () => undefined) => {
    await mariadb.stop();
    meanwhile();
    mariadb = new LabMariadb({ dir, flags });
    await mariadb.launch();
    await mariadb.says(/ready for connections/);
  };
  await mariadb.start();
  const file = join(stateDir, 'culvert.conf');
  writeFileSync(file, `[database]\nconnection = ${mariadb.url}\n[identity]\npassword_hash_rounds = 4\n`);
  process.env.CULVERT_LAB_BUS = join(stateDir, 'bus');
  onTestFinished(() => void delete process.env.CULVERT_LAB_BUS);
  const flags = ['--config-file', file, '--state-dir', stateDir];
  const server = startCulvert(['server', ...flags, '--listen', '127.0.0.1:0']);
  onTestFinished(() => void server.child.kill('SIGKILL'));
  const [, url] = await server.says(/"url":"([^"]+)"/);
  const api = new Client(url, (await culvert(['token', ...flags, '--project', 'p', '--role', 'admin'])).stdout.trim());
  const { fails, diagnoses, recovers, health } = observe(url, flags);

  const free = fill(data);
  await fails(() => write(api), FULL);
  await server.says(/disk is full: The table '\w+' is full/);
  await diagnoses(FULL);
  free();
  await recovers(() => write(api));

  await restart(['--innodb-read-only']);
  await expect.poll(health).toMatch(/^503 .*read-only/);
  await fails(() => write(api), 'The database is read-only');
  await diagnoses('read-only');

  let repair = null;
  await restart([], () => (repair = damage(join(data, 'culvert/ikepolicies.ibd'), 3 * 16384, 16384)));
  await expect.poll(() => read(api).catch(String)).toContain(CORRUPT);
  await fails(() => read(api), CORRUPT);
  await diagnoses(CORRUPT);
  await restart([], repair);
  await recovers(() => write(api));
});
