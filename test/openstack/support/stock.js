/*
 * The cloud of scripts/stock-cloud. Tests run on the network of its node `ctl`, so they reach its APIs and nothing else.
 *
 *   machine 10.n.0.x ── router ── public, 203.0.113.100-199 ── far end 203.0.113.2xx ── 10.1xx.0.10
 */
import { randomUUID } from 'node:crypto';
import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from '../../../dist/client/api-client.js';
import { textOf } from '../../../dist/lab/files.js';
import { createNet, createRouter, flat, prepareConnection } from '../../../dist/lab/provisioning.js';
import { ip } from '../../../dist/linux/ip.js';
import {
  deleteNamespace,
  disableChecksumOffload,
  ensureNamespace,
  setForwarding,
} from '../../../dist/linux/namespaces.js';
import { network, port, router as routers, subnet } from '../../../dist/model/network.js';
import { siteConnection, vpnService } from '../../../dist/model/vpn.js';
import { waitFor } from '../../../dist/runtime/wait.js';
import { BIN, start } from '../../support/culvert.js';
import { Peer } from '../../support/peer.js';

export const SCRIPT = fileURLToPath(new URL('../../../scripts/stock-cloud', import.meta.url));
export const PSK = 'correct horse battery staple';
export const PATIENT = { timeoutMs: 180_000, everyMs: 250 };

const { UPSTREAM_STATE: STATE, UPSTREAM_NETNS_PREFIX: PREFIX } = process.env;
/** The gateway of the external network is in it, and so are the tests. */
export const CTL_NAMESPACE = `${PREFIX}-ctl`;

/** Runs scripts/stock-cloud, and gives its output. */
async function script(...args) {
  const { status, stdout, stderr } = await start(SCRIPT, args).done;
  if (status !== 0) throw new Error(`stock-cloud ${args.join(' ')}: ${stdout}${stderr}`);
  return stdout;
}

/** A program that runs on a node until it is stopped or the cloud goes down. */
class NodeProcess {
  #startedAt = 0;

  constructor(stock, node, name, command) {
    Object.assign(this, { stock, node, name, command });
  }

  /** What its latest run has written. */
  get log() {
    return this.stock.log(this.name).slice(this.#startedAt);
  }

  async start() {
    await this.stop('KILL');
    this.#startedAt = this.stock.log(this.name).length;
    await script('spawn', this.node, this.name, ...this.command);
    return this;
  }

  async says(pattern) {
    try {
      return await waitFor(`${this.name} to say ${pattern}`, () => pattern.exec(this.log) ?? false, PATIENT);
    } catch (error) {
      error.message += `\n${this.log.slice(-3000)}`;
      throw error;
    }
  }

  async stop(signal = 'TERM') {
    await script('halt', this.node, this.name, signal);
  }
}

export class Stock {
  /** Configuration (etc/), logs (log/) and a folder for each node. The nodes see it under the same path. */
  dir = join(STATE, 'run');
  #undo = [];

  /**
   * `options` are those of `stock-cloud up`. A cloud that is up with the same ones is used as it is, with whatever
   * earlier tests left in it, unless `fresh` is set.
   */
  static async up(options = [], { fresh = false } = {}) {
    if (!STATE || statSync(`/run/netns/${PREFIX}-ctl`).ino !== statSync('/proc/self/ns/net').ino)
      throw new Error('Run these tests with scripts/test-openstack.');
    const present = await script('options').catch(() => undefined);
    if (fresh || present?.trim() !== options.join(' ')) {
      await script('down');
      await script('up', ...options);
    }
    return new Stock(await script('env'));
  }

  constructor(exports) {
    /** NEUTRON_URL, OS_AUTH_URL, TRANSPORT_URL, DATABASE_URL, OVN_SB_DB, TOKEN_ADMIN and the rest of `stock-cloud env`. */
    this.env = Object.fromEntries([...exports.matchAll(/^export (\w+)=(.*)$/gm)].map((match) => match.slice(1)));
    this.admin = this.client('admin');
  }

  /** `user` is admin, member, reader or other. */
  client(user, url = this.env.NEUTRON_URL) {
    return new Client(url, this.env[`TOKEN_${user.toUpperCase()}`]);
  }

  /** The stock services: neutron, agent1 and agent2. */
  start = (...services) => script('start', ...services);
  stop = (...services) => script('stop', ...services);
  crash = (...services) => script('crash', ...services);

  log(name) {
    return textOf(join(this.dir, 'log', `${name}.log`));
  }

  /** Writes a file into etc/, and gives its path. */
  write(name, text) {
    const path = join(this.dir, 'etc', name);
    writeFileSync(path, text, { mode: 0o600 });
    return path;
  }

  /** Runs a program of the Debian 13 root on ctl, host1 or host2, and gives its output. Rejects if it fails. */
  run(node, ...command) {
    return script('exec', '--node', node, '--stock', '--', ...command);
  }

  /** Runs `culvert` there to its end. Gives status, stdout and stderr. */
  culvert(node, ...args) {
    return start(SCRIPT, ['exec', '--node', node, '--stock', '--', 'node', BIN, ...args]).done;
  }

  /** Starts a program there, in place of any earlier one of that name. */
  spawn(node, name, ...command) {
    const running = new NodeProcess(this, node, name, command);
    this.#undo.push(() => running.stop('KILL'));
    return running.start();
  }

  spawnCulvert(node, name, ...args) {
    return this.spawn(node, name, 'node', BIN, ...args);
  }

  /** The namespaces that agents have made on a node. */
  async namespaces(node) {
    return (await this.run(node, 'ip', 'netns', 'list')).match(/^\S+/gm) ?? [];
  }

  /** The id of the external network, which is made if there is none. */
  async publicNetwork() {
    const [found] = await this.admin.list(network, 'name=public');
    if (found) return found.id;
    const { id } = await this.admin.create(network, { name: 'public', 'router:external': true, ...flat('public') });
    await this.admin.create(subnet, {
      network_id: id,
      cidr: '203.0.113.0/24',
      ip_version: 4,
      enable_dhcp: false,
      allocation_pools: [{ start: '203.0.113.100', end: '203.0.113.199' }],
    });
    return id;
  }

  /**
   * A router with the subnet 10.n.0.0/24, a machine on it, and a VPN service. `vpn` is the client for the service
   * and its connections, where that is not `api`.
   */
  async addSite(n, { api = this.client('member'), vpn = api, node = 'host1', router = {} } = {}) {
    const [name, cidr] = [`site-${n}`, `10.${n}.0.0/24`];
    const { id: networkId, subnetIds } = await createNet(api, { name }, [cidr]);
    const routerId = await createRouter(api, await this.publicNetwork(), subnetIds, { name, ...router });
    const machine = await this.addMachine(name, node, networkId);
    const service = await vpn.create(vpnService, { name, router_id: routerId });
    return { api: vpn, cidr, networkId, subnetIds, routerId, machine, service, gateway: service.external_v4_ip };
  }

  /** A namespace on a port of a tenant's network, as a virtual machine on `node` would be. */
  async addMachine(name, node, networkId) {
    const { mtu, project_id } = await this.admin.show(network, networkId);
    const { id, mac_address, fixed_ips } = await this.admin.create(port, {
      network_id: networkId,
      project_id,
      port_security_enabled: false,
      device_owner: 'compute:nova',
      'binding:host_id': `vpn-host-${node.at(-1)}`,
    });
    const [{ ip_address: address, subnet_id }] = fixed_ips;
    const { cidr, gateway_ip } = await this.admin.show(subnet, subnet_id);
    const [namespace, outer] = [await this.#addGuest(name), `tap${id}`.slice(0, 14)];
    const inner = ['peer', 'name', 'eth0', 'address', mac_address, 'mtu', mtu, 'netns', namespace];
    await ip(`${PREFIX}-${node}`, [['link', 'add', outer, 'up', 'type', 'veth', ...inner]]);
    await configure(namespace, `${address}/${cidr.split('/')[1]}`, gateway_ip);
    const ids = [`external_ids:iface-id=${id}`, `external_ids:attached-mac="${mac_address}"`];
    await this.run(node, 'ovs-vsctl', 'add-port', 'br-int', outer, '--', 'set', 'interface', outer, ...ids);
    this.#undo.push(() => this.run(node, 'ovs-vsctl', '--if-exists', 'del-port', outer));
    await waitFor(`port ${id} to be up`, async () => (await this.admin.show(port, id)).status === 'ACTIVE', PATIENT);
    return { namespace, address, portId: id };
  }

  /**
   * A strongSwan that is configured by hand (test/support/peer.js), for `n` from 1 to 50. It has `address` on the
   * public network and guards `cidr`, in which `host` answers from the namespace `hostNamespace`.
   */
  async addPeer(n) {
    const [namespace, hostNamespace] = [await this.#addGuest(`peer-${n}`), await this.#addGuest(`behind-${n}`)];
    const [address, lan] = [`203.0.113.${200 + n}`, `10.${100 + n}.0`];
    const outer = await plugIntoUplink(namespace, address);
    await ip(namespace, [
      ['link', 'add', 'eth1', 'up', ...cableTo(hostNamespace)],
      ['address', 'add', `${lan}.1/24`, 'dev', 'eth1'],
    ]);
    await configure(hostNamespace, `${lan}.10/24`, `${lan}.1`);
    await setForwarding(namespace, true);
    const peer = await new Peer(namespace, address).start();
    this.#undo.push(() => peer.destroy());
    const setLink = (up) => ip(undefined, [['link', 'set', outer, up ? 'up' : 'down']]);
    // With ESP in user space, it accepts a subnet of its own only if it has an address there.
    const addAddress = (other) => ip(namespace, [['address', 'add', `${other}/32`, 'dev', 'lo']]);
    return Object.assign(peer, { cidr: `${lan}.0/24`, host: `${lan}.10`, hostNamespace, setLink, addAddress });
  }

  /** A plain host on the public network. */
  async addUplinkHost() {
    const [namespace, address] = [await this.#addGuest('uplink'), '203.0.113.99'];
    await plugIntoUplink(namespace, address);
    return { namespace, address };
  }

  async addFloatingIp({ portId }) {
    const { project_id } = await this.admin.show(port, portId);
    const desired = { floating_network_id: await this.publicNetwork(), port_id: portId, project_id };
    const { id, floating_ip_address } = (await this.admin.request('POST', 'floatingips', { floatingip: desired }))
      .floatingip;
    return { address: floating_ip_address, remove: () => this.admin.request('DELETE', `floatingips/${id}`) };
  }

  /** Under OVN that is not the address of the site's VPN gateway. */
  async externalAddressOf({ routerId }) {
    return (await this.admin.show(routers, routerId)).external_gateway_info.external_fixed_ips[0].ip_address;
  }

  /** Configures both ends of a tunnel, and gives the connection without waiting for it. */
  async connect(site, peer, desired = {}, farChanges = {}) {
    await peer.configure({ gateway: site.gateway, psk: PSK, children: [[peer.cidr, site.cidr]], ...farChanges });
    const usual = { peerAddress: peer.address, peerCidrs: [peer.cidr], psk: PSK };
    return site.api.create(siteConnection, await prepareConnection(site.api, site, { ...usual, ...desired }));
  }

  /** Waits until a connection has this status. */
  async becomes(api, { id }, status) {
    const has = async () => (await api.show(siteConnection, id)).status === status;
    await waitFor(`connection ${id} to be ${status}`, has, PATIENT);
  }

  /** Ends the processes, machines and far ends that were made through this object. The cloud stays up. */
  async release() {
    for (const undo of this.#undo.splice(0).reverse()) await undo();
  }

  async down() {
    await this.release();
    await script('down');
  }

  async #addGuest(name) {
    const namespace = `${PREFIX}-guest-${name}`;
    await deleteNamespace(namespace);
    await ensureNamespace(namespace);
    this.#undo.push(() => deleteNamespace(namespace));
    return namespace;
  }
}

const cableTo = (namespace) => ['type', 'veth', 'peer', 'name', 'eth0', 'netns', namespace];

/** Gives the name of the cable's other end. */
async function plugIntoUplink(namespace, address) {
  const outer = `far${randomUUID().slice(0, 8)}`;
  await ip(undefined, [['link', 'add', outer, 'master', 'ext', 'up', ...cableTo(namespace)]]);
  await configure(namespace, `${address}/24`, '203.0.113.1');
  return outer;
}

/** Open vSwitch in user space passes on checksums as they are, so none may be left to the hardware. */
async function configure(namespace, address, gateway) {
  await disableChecksumOffload(namespace, ['eth0']);
  await ip(namespace, [
    ...['lo', 'eth0'].map((device) => ['link', 'set', device, 'up']),
    ['address', 'add', address, 'dev', 'eth0'],
    ['route', 'add', 'default', 'via', gateway],
  ]);
}
