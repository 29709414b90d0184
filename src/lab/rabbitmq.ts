/** A private RabbitMQ, with all its files in one folder. */
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { delimiter, join, resolve } from 'node:path';
import { descendantsOf, isAlive } from '../linux/processes.js';
import { howToInstall } from '../linux/programs.js';
import { commandLine } from '../linux/run.js';
import { SetupError } from '../runtime/failure.js';
import { waitFor } from '../runtime/wait.js';
import type { Member } from './replicated/member.js';
import { requireSandbox } from './sandbox.js';
import { Service } from './service.js';

export interface LabRabbitOptions {
  readonly dir: string;
  /** Where it listens; 127.0.0.1 unless given. */
  readonly address?: string;
  /** 5672 unless given. Brokers side by side need only differ in folder, and in address or port. */
  readonly port?: number;
  /** PEM texts. The port then speaks only TLS; with `ca`, clients need a certificate that it has signed. */
  readonly tls?: { readonly cert: string; readonly key: string; readonly ca?: string };
  /** Makes it a node of a cluster, which speaks only TLS, to clients and to other nodes. */
  readonly member?: Member;
}

/** Names a conda environment whose RabbitMQ is run in place of Debian's. */
export const LAB_RABBITMQ = 'CULVERT_LAB_RABBITMQ';

const USER = 'culvert';
const NODE = 'rabbit@localhost';
/** The banner ends with this once the listeners are open. */
const READY = /completed with \d+ plugins/;

/**
 * Few schedulers and small tables. A boot is mostly hand-overs between threads as it looks for modules: the
 * shortest spin before a thread sleeps makes that 40% faster than none, and costs no more when idle.
 */
const VM_FLAGS = '+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt very_short +sbwtdcpu none +sbwtdio very_short +P 65536 +B i -noinput';
/**
 * A node that is named from the start is left as it is by RabbitMQ. This one listens for no other nodes, so it
 * needs no epmd and no second port, and its name cannot clash. It cannot be reached by rabbitmqctl either.
 */
const NODE_FLAGS = `-sname ${NODE} -dist_listen false -erl_epmd_port 1`;
/** Seconds until a silent node counts as down. With the default of 60, some operations on queues wait that long. */
const NET_TICK_SECONDS = 5;

/** What was durable before a stop or a kill is there again after a start. */
export class LabRabbit extends Service {
  /** A `transport_url`, whose user may log in from anywhere. */
  readonly url: string;
  /** Its entry in a `transport_url` of several hosts. */
  readonly login: string;

  constructor({ dir: given, address = '127.0.0.1', port = 5672, tls, member }: LabRabbitOptions) {
    requireSandbox();
    const { server, PATH } = findBuild();
    const dir = resolve(given);
    // The sandbox is what keeps strangers out. This only keeps clients from mistaking one broker for another.
    const password = createHash('sha256')
      .update(member?.credentials.ca ?? dir)
      .digest('hex')
      .slice(0, 24);
    const tlsFiles = member?.credentials ?? (tls && { cert: 'cert.pem', key: 'key.pem', ca: tls.ca && 'ca.pem' });
    const files = {
      'cert.pem': tls?.cert,
      'key.pem': tls?.key,
      'ca.pem': tls?.ca,
      'rabbitmq.config': configuration(address, port, password, tlsFiles, member),
      'nodes-tls.config': member && nodesTls(member),
      '.erlang.cookie': member && password,
      enabled_plugins: '[].\n',
      'env.conf': '',
    };
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    for (const [name, text] of Object.entries(files)) {
      if (text !== undefined) writeFileSync(join(dir, name), text, { mode: 0o600 });
    }
    super({
      name: 'RabbitMQ',
      command: member ? commandLine('sh', [server], member.namespace) : [server, []],
      logPath: join(dir, 'output.log'),
      cwd: dir,
      env: { PATH, ...environment(dir), ...(member && memberEnvironment(dir, member)) },
      inheritsEnv: false,
      ready: READY,
    });
    this.login = `${USER}:${password}@${isIPv6(address) ? `[${address}]` : address}:${port}`;
    this.url = `rabbit://${this.login}/`;
  }

  /** RabbitMQ may never recover a quorum queue that it made in the seconds before. */
  override kill(): Promise<void> {
    return this.#withHelpers(() => super.kill());
  }

  override stop(): Promise<void> {
    return this.#withHelpers(() => super.stop());
  }

  /** Erlang's helpers are in sessions of their own, and end when their pipes close. */
  async #withHelpers(end: () => Promise<void>): Promise<void> {
    const helpers = this.pid === undefined ? [] : descendantsOf(this.pid);
    await end();
    const gone = (): boolean => !helpers.some(isAlive);
    await waitFor("RabbitMQ's helpers to end", gone, { timeoutMs: 30_000 });
  }
}

/** The script on the PATH is a wrapper that changes to the installation's own user and folders. */
function findBuild(): { readonly server: string; readonly PATH: string | undefined } {
  const { [LAB_RABBITMQ]: prefix, PATH } = process.env;
  const server = prefix ? join(prefix, 'lib/rabbitmq/sbin/rabbitmq-server') : '/usr/lib/rabbitmq/bin/rabbitmq-server';
  if (existsSync(server)) return { server, PATH: prefix ? `${join(prefix, 'bin')}${delimiter}${PATH}` : PATH };
  throw new SetupError(
    prefix
      ? `${LAB_RABBITMQ} names no conda environment with RabbitMQ: ${server} is missing.`
      : `RabbitMQ is not installed. ${howToInstall(['rabbitmq-server'])}`,
  );
}

/** In Erlang's terms, since translating the newer format is a good part of a boot. Paths are from the folder. */
function configuration(
  address: string,
  port: number,
  password: string,
  tls: LabRabbitOptions['tls'],
  member: Member | undefined,
): string {
  const listener = `[{${JSON.stringify(address)}, ${port}}]`;
  const settings = [
    `{tcp_listeners, ${tls ? '[]' : listener}}`,
    `{ssl_listeners, ${tls ? listener : '[]'}}`,
    `{ssl_options, [${tls ? tlsOptions(tls, 'server') : ''}]}`,
    `{default_user, <<"${USER}">>}`,
    `{default_pass, <<"${password}">>}`,
    '{loopback_users, []}',
    '{collect_statistics_interval, 600000}',
    // The default from 4.3 on. Releases before 3.13 ignore it.
    '{permit_deprecated_features, #{transient_nonexcl_queues => false}}',
    ...(member ? [`{cluster_nodes, {[${member.addresses.map((each) => `'rabbit@${each}'`).join(', ')}], disc}}`] : []),
  ];
  return `[{rabbit, [\n  ${settings.join(',\n  ')}\n]}].\n`;
}

function tlsOptions({ cert, key, ca }: NonNullable<LabRabbitOptions['tls']>, side: 'server' | 'client'): string {
  const own = `{certfile, ${JSON.stringify(cert)}}, {keyfile, ${JSON.stringify(key)}}`;
  if (!ca) return `${own}, {verify, verify_none}`;
  // Nodes are named by address, which is no server name.
  const peer = side === 'server' ? '{fail_if_no_peer_cert, true}' : '{server_name_indication, disable}';
  return `${own}, {cacertfile, ${JSON.stringify(ca)}}, {verify, verify_peer}, ${peer}`;
}

function nodesTls({ credentials }: Member): string {
  return `[{server, [${tlsOptions(credentials, 'server')}]}, {client, [${tlsOptions(credentials, 'client')}]}].\n`;
}

/** Each node has a network namespace, and so its own ports and its own epmd, which ends with the sandbox. */
function memberEnvironment(dir: string, { address }: Member): NodeJS.ProcessEnv {
  const tls = `-proto_dist inet_tls -ssl_dist_optfile ${dir}/nodes-tls.config`;
  return {
    ERL_AFLAGS: '',
    RABBITMQ_SERVER_ERL_ARGS: `${VM_FLAGS} -kernel net_ticktime ${NET_TICK_SECONDS} ${tls}`,
    RABBITMQ_NODENAME: `rabbit@${address}`,
    RABBITMQ_USE_LONGNAME: 'true',
  };
}

function environment(dir: string): NodeJS.ProcessEnv {
  const path = (name: string): string => join(dir, name);
  return {
    LANG: 'C.UTF-8',
    HOME: dir,
    // Also for the Erlang machines that RabbitMQ runs now and then in order to revive epmd.
    ERL_AFLAGS: '-start_epmd false',
    ERL_CRASH_DUMP_SECONDS: '0',
    ERL_MAX_PORTS: '4096',
    // Makes the script exec the Erlang machine, so that the process we hold is the broker.
    RABBITMQ_ALLOW_INPUT: 'true',
    RABBITMQ_SERVER_ERL_ARGS: `${VM_FLAGS} ${NODE_FLAGS}`,
    RABBITMQ_NODENAME: NODE,
    RABBITMQ_CONF_ENV_FILE: path('env.conf'),
    RABBITMQ_CONFIG_FILE: path('rabbitmq.config'),
    RABBITMQ_CONFIG_FILES: path('conf.d'),
    RABBITMQ_ADVANCED_CONFIG_FILE: path('advanced.config'),
    RABBITMQ_ENABLED_PLUGINS_FILE: path('enabled_plugins'),
    RABBITMQ_MNESIA_BASE: path('data'),
    RABBITMQ_LOG_BASE: path('log'),
  };
}
