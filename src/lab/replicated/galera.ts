/** A private Galera cluster, with its default timers, and the HAProxy that spreads connections over all its nodes. */
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathOf } from '../../linux/programs.js';
import { commandLine, run } from '../../linux/run.js';
import { SetupError } from '../../runtime/failure.js';
import { textOf } from '../files.js';
import { Service } from '../service.js';
import type { Member } from './member.js';

const PROVIDER = '/usr/lib/galera/libgalera_smm.so';
export const MARIADB_PORT = 3306;
/** A state transfer runs an rsync daemon. As root that would change to `nobody`, who cannot write the data. */
const NOT_AS_ROOT = ['--user', '--map-user=1', '--map-group=1'];
const READY = /^(?=.*mariadbd: ready for connections)(?=.*Synchronized with group)/s;

export class GaleraNode extends Service {
  /** It reaches this node even while the node is cut off. */
  readonly socketPath: string;
  readonly #member: Member;
  readonly #dir: string;
  readonly #args: readonly string[];
  #isNew = true;

  constructor(member: Member) {
    const dir = join(member.dir, 'galera');
    // Galera keeps its view of the cluster in the schema `mysql`.
    mkdirSync(join(dir, 'data/mysql'), { recursive: true });
    mkdirSync(join(dir, 'data/culvert'), { recursive: true });
    const args = [...NOT_AS_ROOT, pathOf('mariadbd'), `--defaults-file=${dir}/my.cnf`];
    const command = commandLine('unshare', args, member.namespace);
    super({ name: `Galera on ${member.namespace}`, command, logPath: join(dir, 'log'), ready: READY });
    this.socketPath = join(dir, 'socket');
    this.#member = member;
    this.#dir = dir;
    this.#args = args;
  }

  /** A node that has run before rejoins from its last commit, as it does under systemd. Another must be running. */
  override async launch(): Promise<void> {
    if (this.pid !== undefined) return;
    const { address, addresses } = this.#member;
    this.#configure(this.#isNew && address === addresses[0] ? [] : addresses);
    if (!this.#isNew) this.#configure(addresses, await this.#recoverPosition());
    this.#isNew = false;
    await super.launch();
  }

  async #recoverPosition(): Promise<string> {
    const log = join(this.#dir, 'recovery.log');
    rmSync(log, { force: true });
    await run('unshare', [...this.#args, '--wsrep-recover', `--log-error=${log}`], {
      namespace: this.#member.namespace,
    });
    const [, position] = /Recovered position: (\S+)/.exec(textOf(log)) ?? [];
    if (!position) throw new SetupError(`Galera found no position to start from. See ${log}.`);
    return position;
  }

  /** With no `peers`, the node founds a cluster. */
  #configure(peers: readonly string[], position?: string): void {
    const { namespace, address, credentials } = this.#member;
    const { key, cert, ca } = credentials;
    const dir = this.#dir;
    const text = `[mysqld]
skip-grant-tables
skip-name-resolve
skip-log-error
log-warnings = 1
datadir = ${dir}/data
tmpdir = ${dir}
socket = ${this.socketPath}
pid-file = ${dir}/pid
bind-address = ${address}
port = ${MARIADB_PORT}
ssl-key = ${key}
ssl-cert = ${cert}
ssl-ca = ${ca}
require-secure-transport = ON
innodb-buffer-pool-size = 64M
innodb-log-file-size = 16M
innodb-autoinc-lock-mode = 2
binlog-format = ROW
wsrep-on = ON
wsrep-provider = ${PROVIDER}
wsrep-provider-options = "gcache.size=32M;socket.ssl=YES;socket.ssl_key=${key};socket.ssl_cert=${cert};socket.ssl_ca=${ca}"
wsrep-cluster-address = gcomm://${peers.join(',')}
wsrep-node-name = ${namespace}
wsrep-node-address = ${address}
${position ? `wsrep-start-position = ${position}` : ''}
[sst]
ssl-mode = DISABLED
`;
    writeFileSync(join(dir, 'my.cnf'), text);
  }
}

/**
 * Its check only waits for the greeting, which a node outside the primary component sends too. That is the hard case
 * for a client: a third of its new connections lead to a node that refuses every query.
 */
export function galeraProxy(dir: string, listen: string, nodes: readonly string[]): Service {
  const file = join(dir, 'haproxy.cfg');
  const text = `global
    nbthread 1
    maxconn 400
    log stdout format raw local0 notice
listen galera
    bind ${listen}:${MARIADB_PORT}
    mode tcp
    log global
    balance roundrobin
    option mysql-check
    option redispatch 1
    timeout connect 500ms
    timeout check 2s
    timeout client 1h
    timeout server 1h
    default-server check inter 1s fall 2 rise 1 on-marked-down shutdown-sessions
${nodes.map((address) => `    server ${address} ${address}:${MARIADB_PORT}\n`).join('')}`;
  writeFileSync(file, text);
  const command = commandLine('haproxy', ['-db', '-V', '-f', file], undefined);
  return new Service({
    name: 'HAProxy',
    command,
    logPath: join(dir, 'haproxy.log'),
    ready: /as the polling mechanism/,
  });
}
