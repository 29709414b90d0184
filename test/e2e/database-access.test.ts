// Takes about 8 s.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sql } from 'kysely';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { checkServices } from '../../src/cli/doctor/reachability.js';
import { loadConfig } from '../../src/config/load.js';
import { LabMariadb } from '../../src/lab/mariadb.js';
import { parseDatabaseUrl } from '../../src/model/database-url.js';
import { readSnapshot } from '../../src/server/import/source.js';
import { StoreUnavailable } from '../../src/server/store/failures.js';
import { Store } from '../../src/server/store/store.js';
import { makeCertificates } from '../support/certificates.js';

const dir = mkdtempSync(join(tmpdir(), 'culvert-database-'));
const { files } = await makeCertificates(dir, 'database', 'IP:127.0.0.1,IP:::1,DNS:localhost');
const mariadb = new LabMariadb({
  dir: join(dir, 'mariadb'),
  flags: ['--bind-address=127.0.0.1,127.0.0.2,::1', `--ssl-cert=${files.cert}`, `--ssl-key=${files.key}`],
});

beforeAll(() => mariadb.start());

afterAll(async () => {
  await mariadb.kill();
  rmSync(dir, { recursive: true });
});

async function open(url) {
  const store = await Store.open(parseDatabaseUrl(url));
  onTestFinished(() => store.close());
  return store;
}

async function doctor(url) {
  const file = join(dir, 'culvert.conf');
  writeFileSync(file, `[database]\nconnection = ${url}\n`);
  const findings = await checkServices(loadConfig({ configFile: [file] }), 'server');
  return findings.map(({ level, text }) => `${level} ${text}`).join('\n');
}

describe('over TLS', () => {
  const CA = `ssl_ca=${files.ca}`;
  const urlOf = (host, query) => `mysql+pymysql://culvert@${host}/culvert?charset=utf8&${query}`;

  async function expectAccepted(url) {
    const store = await open(url);
    const { rows } = await store.read((db) => sql`show session status like 'Ssl_version'`.execute(db));
    expect(rows[0].Value).toMatch(/^TLS/);
    // The import has logged in if it misses Neutron's tables.
    await expect(readSnapshot(parseDatabaseUrl(url))).rejects.toThrow("It must be Neutron's");
  }

  test.each(['127.0.0.1', '[::1]', 'localhost'])('a certificate for %s is accepted there', async (host) => {
    await expectAccepted(urlOf(host, CA));
    expect(await doctor(urlOf(host, CA))).toMatch(/^ok MariaDB answers.\nok The database is \d+\.\d+.*MariaDB.*$/);
  });

  test.each([
    ['another address', urlOf('127.0.0.2', CA), /127\.0\.0\.2 is not in the cert.*ssl_check_hostname=false/],
    ['an unknown authority', urlOf('127.0.0.1', 'ssl_verify_cert=true'), /No trusted authority.*ssl_ca/],
    ['a missing file', urlOf('127.0.0.1', 'ssl_ca=/missing.pem'), /Cannot read a TLS file.*missing\.pem/],
  ])('%s is refused by the server, the import and the doctor', async (_, url, message) => {
    await expect(open(url)).rejects.toThrow(message);
    await expect(open(url)).rejects.not.toMatchObject({ lasting: false });
    await expect(readSnapshot(parseDatabaseUrl(url))).rejects.toThrow(message);
    expect(await doctor(url)).toMatch(new RegExp(`^fail .*${message.source}`));
  });

  test("OpenStack-Ansible's URL trusts the system's authorities, under any name", async () => {
    vi.stubEnv('SSL_CERT_FILE', files.ca);
    onTestFinished(() => vi.unstubAllEnvs());
    const url = urlOf('127.0.0.2', 'ssl_verify_cert=true');
    await expectAccepted(url);
    expect(await doctor(url)).toContain("warn The name in MariaDB's certificate is not checked");
    await expect(open(`${url}&ssl_verify_identity=true`)).rejects.toThrow('does not match');
  });

  test('a URL may turn the check off, and the doctor warns of it', async () => {
    const url = urlOf('127.0.0.2', 'ssl_verify_cert=false');
    await expectAccepted(url);
    expect(await doctor(url)).toContain("warn MariaDB's certificate is not checked");
  });
});

describe('behind an imitation of ProxySQL', () => {
  const COM_QUERY = 3;

  function packet(sequence, payload) {
    const header = Buffer.of(0, 0, 0, sequence);
    header.writeUIntLE(payload.length, 0, 3);
    return Buffer.concat([header, payload]);
  }

  /** What ProxySQL 2.7 does by default: it knows no collation of MariaDB's own, and turns `autocommit` on again. */
  function byDefault(statement) {
    if (/^set .*nopad/i.test(statement)) return { errno: 1115, text: 'Unknown character set or collation' };
    return statement.replace(/(?<=^set .*autocommit\s*=\s*)(0|off|false)/is, '1');
  }

  /** `rule` gives the statement to pass on, or the error to answer with. The client waits for each answer. */
  async function startProxy() {
    const proxy = { rule: (statement) => statement, connections: 0 };
    const server = createServer({ noDelay: true }, (client) => {
      proxy.connections += 1;
      const backend = connect({ host: '127.0.0.1', port: 3306, noDelay: true });
      for (const socket of [client, backend]) {
        socket.on('error', () => undefined).on('close', () => [client.destroy(), backend.destroy()]);
      }
      backend.pipe(client);
      client.on('data', (bytes) => {
        if (bytes[3] !== 0 || bytes[4] !== COM_QUERY) return backend.write(bytes);
        const usual = byDefault(bytes.toString('utf8', 5));
        const outcome = usual.errno ? usual : proxy.rule(usual);
        if (!outcome.errno) return backend.write(packet(0, Buffer.from(`\x03${outcome}`)));
        const code = Buffer.of(0xff, outcome.errno & 0xff, outcome.errno >> 8);
        return client.write(packet(1, Buffer.concat([code, Buffer.from(`#HY000${outcome.text}`)])));
      });
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close());
    return Object.assign(proxy, { url: `mysql://culvert@127.0.0.1:${server.address().port}/culvert` });
  }

  const leases = (db) => db.selectFrom('leases').select('name');

  test('a transaction that starts with a read is still all or nothing, and text compares exactly', async () => {
    const proxy = await startProxy();
    const store = await open(proxy.url);
    const add = async (db, name) => {
      await leases(db).execute();
      await db.insertInto('leases').values({ name, holder: 'a', expires_at: 0 }).execute();
    };
    await store.write((db) => add(db, 'kept'));
    const refused = store.write((db) => add(db, 'undone').then(() => Promise.reject(new Error('No.'))));
    await expect(refused).rejects.toThrow('No.');
    expect(await store.read((db) => leases(db).execute())).toEqual([{ name: 'kept' }]);
    expect(await store.read((db) => leases(db).where('name', 'in', ['kept ', 'KEPT']).execute())).toEqual([]);
    expect(await doctor(proxy.url)).not.toMatch(/^(warn|fail)/m);
  });

  test.each([9001, 2013])('its error %d is an outage, and the session is not used again', async (errno) => {
    const proxy = await startProxy();
    const store = await open(proxy.url);
    const read = () => store.readWithoutTransaction((db) => leases(db).execute());
    await read();
    const { rule } = proxy;
    proxy.rule = () => ({ errno, text: 'No server.' });
    await expect(read()).rejects.toSatisfy((error) => error instanceof StoreUnavailable && !error.lasting);
    proxy.rule = rule;
    const { connections } = proxy;
    await read();
    expect(proxy.connections).toBe(connections + 1);
  });

  test.each([
    [
      'a rule that sends reads elsewhere',
      (text) => (/^select/.test(text) ? { errno: 9005, text: `Rejecting query: ${text}` } : text),
      /^fail (?!.*select).*several hostgroups/,
    ],
    [
      'a lost setting',
      (text) => (/^set .*(idle_transaction|isolation)/.test(text) ? 'do 1' : text),
      /^fail .*drops the session's idle_transaction_timeout, (tx|transaction)_isolation/m,
    ],
    ['MySQL behind it', (text) => text.replace('idle_transaction_timeout', 'not_in_mysql'), /^fail .*it is MySQL/],
  ])('the doctor finds %s', async (_, rule, finding) => {
    expect(await doctor(Object.assign(await startProxy(), { rule }).url)).toMatch(finding);
  });
});
