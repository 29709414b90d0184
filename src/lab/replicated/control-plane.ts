/**
 * The services that servers and agents need, as operators run them: Galera, RabbitMQ and OVN's databases, each as a
 * cluster of three with TLS. A control node is a machine with one member of each, so it can be crashed or cut off.
 */
import { join } from 'node:path';
import { ip } from '../../linux/ip.js';
import type { Program } from '../../linux/programs.js';
import { allFinished } from '../all-finished.js';
import { Authority, type Credentials } from '../certificates.js';
import { Machine } from '../machine.js';
import { LabRabbit } from '../rabbitmq.js';
import type { Service } from '../service.js';
import { GaleraNode, galeraProxy, MARIADB_PORT } from './galera.js';
import { OVN_PORTS, OvnMember, sslRemotes } from './ovn-member.js';

export const REPLICATED_PROGRAMS: readonly Program[] = ['haproxy', 'openssl'];
export const REPLICATED_OVN_PROGRAMS: readonly Program[] = ['ovsdb-client', 'ovn-sbctl'];

/** The last part of each node's address, clear of the hosts'. */
const NODE_NUMBERS = [201, 202, 203];
const AMQPS_PORT = 5671;

export interface ControlPlaneOptions {
  readonly dir: string;
  /** The management network: its bridge, and the first three parts of its addresses. */
  readonly network: { readonly bridge: string; readonly net: string };
  /** An address of the lab's own namespace, for HAProxy. */
  readonly proxyAddress: string;
  readonly withOvn: boolean;
}

export interface ControlNode {
  readonly name: string;
  readonly address: string;
  readonly machine: Machine;
  readonly galera: GaleraNode;
  readonly rabbit: LabRabbit;
  readonly ovn: OvnMember | undefined;
}

export class ReplicatedControlPlane {
  readonly authority: Authority;
  readonly nodes: readonly ControlNode[];
  readonly proxy: Service;
  /** For `[database] connection`. */
  readonly databaseUrl: string;
  readonly transportUrl: string;
  /** The configuration that servers and agents share. */
  readonly settings: string;
  /** The remotes of the southbound database, for a chassis. */
  readonly southboundRemote: string;
  readonly #bridge: string;

  constructor({ dir, network, proxyAddress, withOvn }: ControlPlaneOptions) {
    const addresses = NODE_NUMBERS.map((number) => `${network.net}.${number}`);
    this.#bridge = network.bridge;
    this.authority = new Authority(join(dir, 'certificates'));
    this.nodes = NODE_NUMBERS.map((number, index) => {
      const [name, address] = [`control-${index + 1}`, `${network.net}.${number}`];
      const machine = new Machine(name, number, join(dir, name));
      // HAProxy passes TLS through, so each node's certificate has the proxy's address too.
      const credentials = this.authority.order(name, [address, proxyAddress]);
      const member = { namespace: name, dir: machine.dir, address, addresses, credentials };
      const rabbit = new LabRabbit({ dir: join(machine.dir, 'rabbitmq'), address, port: AMQPS_PORT, member });
      const ovn = withOvn ? new OvnMember(member) : undefined;
      return { name, address, machine, galera: new GaleraNode(member), rabbit, ovn };
    });
    this.proxy = galeraProxy(dir, proxyAddress, addresses);

    const client = this.authority.order('culvert');
    this.databaseUrl = `mysql://culvert@${proxyAddress}:${MARIADB_PORT}/culvert?ssl_ca=${encodeURIComponent(client.ca)}`;
    this.transportUrl = `rabbit://${this.nodes.map(({ rabbit }) => rabbit.login).join(',')}/`;
    this.southboundRemote = sslRemotes(addresses, OVN_PORTS.southbound);
    const ovn = `[ovn]
ovn_nb_connection = ${sslRemotes(addresses, OVN_PORTS.northbound)}
ovn_sb_connection = ${this.southboundRemote}
ovsdb_probe_interval = 2000
${ovnTlsSettings('nb', client)}
${ovnTlsSettings('sb', client)}`;
    this.settings = `[DEFAULT]
transport_url = ${this.transportUrl}
[oslo_messaging_rabbit]
rabbit_quorum_queue = true
rabbit_transient_quorum_queue = true
heartbeat_timeout_threshold = 3
ssl = true
ssl_ca_file = ${client.ca}
ssl_cert_file = ${client.cert}
ssl_key_file = ${client.key}
[database]
connection = ${this.databaseUrl}
${withOvn ? ovn : ''}`;
  }

  /** Makes the certificates that have been ordered by now, and the machines. */
  async build(): Promise<void> {
    await this.authority.issue();
    for (const { name, address, machine } of this.nodes) {
      await machine.build([this.#bridge]);
      await ip(name, [['address', 'add', `${address}/24`, 'dev', 'eth0']]);
    }
  }

  async startOvn(): Promise<void> {
    for (const { ovn } of this.nodes) await ovn?.start();
  }

  async startDatabase(): Promise<void> {
    for (const { galera } of this.nodes) await galera.start();
    await this.proxy.start();
  }

  startBroker(): Promise<void> {
    return allFinished(this.nodes.map(({ rabbit }) => rabbit.start()));
  }

  /** A power cut: the node's peers and clients get no sign of it. */
  async crash(node: ControlNode): Promise<void> {
    await node.machine.setConnected(false);
    await allFinished(servicesOf(node).map((service) => service.kill()));
  }

  /** Resolves once the node is part of each cluster again. */
  async boot({ machine, galera, rabbit, ovn }: ControlNode): Promise<void> {
    await machine.setConnected(true);
    await allFinished([galera.start(), rabbit.start(), ovn?.start()]);
  }

  async destroy(): Promise<void> {
    await allFinished([this.proxy, ...this.nodes.flatMap(servicesOf)].map((service) => service.kill()));
    for (const { machine } of this.nodes) await machine.destroy();
  }
}

export function ovnTlsSettings(which: 'nb' | 'sb', { key, cert, ca }: Credentials): string {
  return `ovn_${which}_private_key = ${key}\novn_${which}_certificate = ${cert}\novn_${which}_ca_cert = ${ca}`;
}

function servicesOf({ galera, rabbit, ovn }: ControlNode): Service[] {
  return [galera, rabbit, ...(ovn?.services ?? [])];
}
