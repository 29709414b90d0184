/** A private OVN: the two databases and northd in the lab itself, and a chassis on each host. */
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { ip } from '../linux/ip.js';
import { disableChecksumOffload, ensureNamespace, NO_DUPLICATE_DETECTION, setSysctls } from '../linux/namespaces.js';
import type { Program } from '../linux/programs.js';
import { commandLine, type Namespace, run } from '../linux/run.js';
import type { Credentials } from './certificates.js';
import type { Machine } from './machine.js';
import { Service } from './service.js';
import { ping } from './topology.js';

const FOLDERS = [
  'OVS_RUNDIR',
  'OVN_RUNDIR',
  'OVS_LOGDIR',
  'OVN_LOGDIR',
  'OVS_DBDIR',
  'OVS_SYSCONFDIR',
  'OVN_SYSCONFDIR',
];

export const OVN_PROGRAMS: readonly Program[] = [
  'ovsdb-tool',
  'ovsdb-server',
  'ovs-vsctl',
  'ovs-vswitchd',
  'ovn-northd',
  'ovn-controller',
  'ethtool',
  'ping',
];

export function daemon(
  name: string,
  dir: string,
  namespace: Namespace,
  [program, ...args]: [Program, ...string[]],
  ready: RegExp,
): Service {
  mkdirSync(dir, { recursive: true });
  const command = commandLine(
    program,
    ['--no-chdir', '-vsyslog:off', '-vconsole:info', `--pidfile=${dir}/${name}.pid`, ...args],
    namespace,
  );
  const env = Object.fromEntries(FOLDERS.map((variable) => [variable, dir]));
  return new Service({ name, command, env, ready, logPath: join(dir, `${name}.log`) });
}

export function tlsFlags({ key, cert, ca }: Credentials): string[] {
  return [`--private-key=${key}`, `--certificate=${cert}`, `--ca-cert=${ca}`];
}

export function database(
  name: string,
  dir: string,
  namespace: Namespace,
  remotes: readonly string[],
  flags: readonly string[] = [],
): Service {
  const args = [...[`punix:${dir}/${name}.sock`, ...remotes].map((remote) => `--remote=${remote}`), ...flags];
  return daemon(name, dir, namespace, ['ovsdb-server', ...args, `${dir}/${name}.db`], /ovsdb-server \(Open vSwitch\)/);
}

async function createDatabase(path: string, schema: string): Promise<void> {
  if (!existsSync(path)) await run('ovsdb-tool', ['create', path, `/usr/share/${schema}.ovsschema`]);
}

export class OvnCentral {
  readonly northboundRemote: string;
  readonly southboundRemote: string;
  readonly northbound: Service;
  readonly southbound: Service;
  readonly northd: Service;
  readonly #dir: string;

  constructor(dir: string, address: string) {
    this.#dir = dir;
    this.northboundRemote = `tcp:${address}:6641`;
    this.southboundRemote = `tcp:${address}:6642`;
    this.northbound = database('nb', dir, undefined, [`ptcp:6641:${address}`]);
    this.southbound = database('sb', dir, undefined, [`ptcp:6642:${address}`]);
    const databases = [`--ovnnb-db=unix:${dir}/nb.sock`, `--ovnsb-db=unix:${dir}/sb.sock`];
    this.northd = daemon('ovn-northd', dir, undefined, ['ovn-northd', ...databases], /instance is now active/);
  }

  get services(): Service[] {
    return [this.northbound, this.southbound, this.northd];
  }

  /** northd makes the first row of each database. */
  async start(): Promise<void> {
    await Promise.all(['nb', 'sb'].map((name) => createDatabase(`${this.#dir}/${name}.db`, `ovn/ovn-${name}`)));
    await Promise.all([this.northbound.start(), this.southbound.start()]);
    await this.northd.start();
  }
}

export interface ChassisOptions {
  readonly southboundRemote: string;
  /** For `ssl:` remotes. Their common name must be the chassis's name. */
  readonly credentials?: Credentials | undefined;
  /** Of `eth1`, which carries Geneve. */
  readonly tunnelAddress: string;
  /** The bridge of each physical network; they are on `eth2` and after. */
  readonly physicalNetworks: ReadonlyMap<string, string>;
  readonly gateway: boolean;
}

export function chassisNameOf({ number }: Machine): string {
  return `chassis-${number}`;
}

/** It uses the user-space datapath, which needs no kernel module and no privilege. */
export class Chassis {
  readonly name: string;
  readonly remote: string;
  readonly database: Service;
  readonly vswitchd: Service;
  readonly controller: Service;
  readonly #machine: Machine;
  readonly #options: ChassisOptions;
  readonly #dir: string;

  constructor(machine: Machine, options: ChassisOptions) {
    const dir = join(machine.dir, 'ovs');
    this.name = chassisNameOf(machine);
    this.remote = `unix:${dir}/db.sock`;
    this.#machine = machine;
    this.#options = options;
    this.#dir = dir;
    this.database = database('db', dir, machine.name, []);
    this.vswitchd = daemon(
      'ovs-vswitchd',
      dir,
      machine.name,
      ['ovs-vswitchd', '--disable-system', this.remote],
      /ovs-vswitchd \(Open vSwitch\)/,
    );
    this.controller = daemon(
      'ovn-controller',
      dir,
      machine.name,
      ['ovn-controller', ...(options.credentials ? tlsFlags(options.credentials) : []), this.remote],
      /br-int\.mgmt: connected/,
    );
  }

  get services(): Service[] {
    return [this.database, this.vswitchd, this.controller];
  }

  vsctl(...args: string[]): Promise<string> {
    return run('ovs-vsctl', [`--db=${this.remote}`, '--timeout=60', ...args]);
  }

  /** Also restarts the chassis after a crash. */
  async start(): Promise<void> {
    const { southboundRemote, tunnelAddress, physicalNetworks, gateway } = this.#options;
    const bridges = ['br-tunnels', ...physicalNetworks.values()];
    await createDatabase(`${this.#dir}/db.db`, 'openvswitch/vswitch');
    await this.database.start();
    const settings = {
      'system-id': this.name,
      hostname: this.#machine.name,
      'ovn-remote': southboundRemote,
      'ovn-encap-type': 'geneve',
      'ovn-encap-ip': tunnelAddress,
      'ovn-bridge-datapath-type': 'netdev',
      'ovn-bridge-mappings': [...physicalNetworks].map((pair) => pair.join(':')).join(','),
      'ovn-cms-options': gateway ? 'enable-chassis-as-gw' : '',
    };
    await this.vsctl(
      ...['--no-wait', 'init', '--', 'set', 'open', '.'],
      ...Object.entries(settings).map(([key, value]) => `external_ids:${key}=${JSON.stringify(value)}`),
      ...bridges.flatMap((bridge, index) => [
        ...['--', '--may-exist', 'add-br', bridge, '--', 'set', 'bridge', bridge, 'datapath_type=netdev'],
        ...['--', '--may-exist', 'add-port', bridge, `eth${index + 1}`],
      ]),
      // ovn-controller would make it too, but finds its socket only a second later.
      ...[
        '--',
        '--may-exist',
        'add-br',
        'br-int',
        '--',
        'set',
        'bridge',
        'br-int',
        'datapath_type=netdev',
        'fail_mode=secure',
      ],
    );
    await disableChecksumOffload(
      undefined,
      bridges.map((_, index) => this.#machine.cable(index + 1)),
    );
    await this.vswitchd.start();
    await ip(this.#machine.name, [
      ['address', 'replace', `${tunnelAddress}/24`, 'dev', 'br-tunnels'],
      ['link', 'set', 'br-tunnels', 'up'],
    ]);
    await this.controller.start();
  }

  /** Open vSwitch drops a tunnel's first packet while it asks for the other end's MAC. */
  async resolveTunnelMac(other: Chassis): Promise<void> {
    await ping(this.#machine.name, other.#options.tunnelAddress, 1);
  }

  /** Makes the namespace `name` into a machine on this chassis that has the given port. */
  async plugGuest(
    name: string,
    port: { id: string; mac: string; mtu: number },
    addresses: readonly string[],
    gateways: readonly string[],
  ): Promise<void> {
    const outer = `tap${port.id}`.slice(0, 14);
    await ensureNamespace(name);
    await setSysctls(name, NO_DUPLICATE_DETECTION);
    const peer = ['peer', 'name', 'eth0', 'address', port.mac, 'mtu', port.mtu, 'netns', name];
    await ip(this.#machine.name, [['link', 'add', outer, 'up', 'type', 'veth', ...peer]]);
    await disableChecksumOffload(name, ['eth0']);
    await ip(name, [
      ...['lo', 'eth0'].map((device) => ['link', 'set', device, 'up']),
      ...addresses.map((address) => ['address', 'add', address, 'dev', 'eth0']),
      ...gateways.map((gateway) => ['route', 'add', 'default', 'via', gateway]),
    ]);
    await this.vsctl('add-port', 'br-int', outer, '--', 'set', 'interface', outer, `external_ids:iface-id=${port.id}`);
    await this.vsctl('wait-until', 'interface', outer, 'external_ids:ovn-installed=true');
  }
}
