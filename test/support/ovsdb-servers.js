// Private ovsdb-servers, and clients of them. All of it ends with the test that made it.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import { createLog } from '../../src/runtime/log.js';
import { waitFor } from '../../src/runtime/wait.js';
import { OvsdbClient } from '../../src/wire/ovsdb/client.js';
import { parseRemotes } from '../../src/wire/ovsdb/remote.js';

export const NORTHBOUND = 'OVN_Northbound';
export const NORTHBOUND_SCHEMA = '/usr/share/ovn/ovn-nb.ovsschema';
export const PATIENCE_MS = 60_000;

export const run = async (program, ...args) => (await promisify(execFile)(program, args)).stdout;

function scratchDir() {
  const dir = mkdtempSync(join(tmpdir(), 'ovsdb-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

class Server {
  #args;
  #child;

  constructor(dir, name, args = []) {
    this.file = join(dir, `${name}.db`);
    this.remote = `unix:${dir}/${name}.sock`;
    this.control = join(dir, `${name}.ctl`);
    this.#args = [this.file, `--remote=p${this.remote}`, `--unixctl=${this.control}`, ...args];
    onTestFinished(() => this.kill());
  }

  async start() {
    this.#child = spawn('/usr/sbin/ovsdb-server', this.#args, { stdio: 'ignore' });
    const answers = () => this.ask('version').catch(() => false);
    await waitFor('ovsdb-server', answers, { timeoutMs: PATIENCE_MS });
    return this;
  }

  ask(...command) {
    return run('ovs-appctl', '-t', this.control, ...command);
  }

  signal(name) {
    this.#child.kill(name);
  }

  async kill() {
    if (this.#child?.kill('SIGKILL')) await once(this.#child, 'exit');
  }

  async leads() {
    return /^Role: leader/m.test(await this.ask('cluster/status', NORTHBOUND).catch(() => ''));
  }
}

/** A standalone server. `schema` is a file, or a schema itself. */
export async function startServer({ schema = NORTHBOUND_SCHEMA, args } = {}) {
  const server = new Server(scratchDir(), 'only', args);
  await run('ovsdb-tool', 'create', server.file, typeof schema === 'string' ? schema : schemaFile(schema));
  return server.start();
}

export function schemaFile(schema) {
  const file = join(scratchDir(), 'schema.json');
  writeFileSync(file, JSON.stringify(schema));
  return file;
}

/** With the default of a second, a leader that waits for a busy disk or processor is voted out. */
const ELECTIONS = '--election-timer=4000';

/** Raft members that have all joined. */
export async function startCluster(size) {
  const dir = scratchDir();
  const raft = (index) => `unix:${dir}/${index}.raft`;
  const members = [];
  for (let index = 0; index < size; index++) {
    const member = new Server(dir, index);
    if (index === 0) await run('ovsdb-tool', ELECTIONS, 'create-cluster', member.file, NORTHBOUND_SCHEMA, raft(0));
    else await run('ovsdb-tool', 'join-cluster', member.file, NORTHBOUND, raft(index), raft(0));
    members.push(await member.start());
    await clientOf([member]).ready(PATIENCE_MS);
  }
  return members;
}

export function leaderOf(members) {
  const find = async () => {
    for (const member of members) if (await member.leads()) return member;
    return undefined;
  };
  return waitFor('a leader', find, { timeoutMs: PATIENCE_MS });
}

/** `heard` collects what the client's listeners are told. */
export function clientOf(servers, options = {}) {
  const client = new OvsdbClient({
    database: NORTHBOUND,
    remotes: parseRemotes(servers.map((server) => server.remote).join()),
    log: createLog('silent'),
    maxBackoffMs: 100,
    timeoutMs: PATIENCE_MS,
    monitor: { Logical_Switch: { columns: ['name', 'external_ids'] } },
    ...options,
  });
  onTestFinished(() => client.close());
  const heard = { changes: [], connections: [] };
  client.onChange((changes) => heard.changes.push(...changes));
  client.onConnection((connected) => heard.connections.push(connected));
  return Object.assign(client, { heard });
}

export async function connectTo(servers, options) {
  const client = clientOf(servers, options);
  await client.ready(PATIENCE_MS);
  return client;
}

/** Why the client is not connected. */
export const complaintOf = (client) => client.ready(0).then(String, (error) => error.message);

/** A new CA, and a key with a certificate that it signed and that names no host: as files, and as `pem` text. */
export async function makeIdentity() {
  const dir = scratchDir();
  const [key, cert, caKey, ca] = ['key', 'cert', 'ca-key', 'ca'].map((name) => join(dir, name));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'.split(' ');
  await run('openssl', ...request, '-subj', '/CN=test CA', '-keyout', caKey, '-out', ca);
  await run('openssl', ...request, '-subj', '/CN=no host', '-keyout', key, '-out', cert, '-CA', ca, '-CAkey', caKey);
  const read = (file) => readFileSync(file, 'utf8');
  return { key, cert, ca, pem: { key: read(key), cert: read(cert), ca: read(ca) } };
}
