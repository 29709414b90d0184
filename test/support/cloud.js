// The world of world.js around a whole lab, whose servers and agents are processes of their own.
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'amqplib';
import { pidIn } from '../../dist/lab/files.js';
import { Lab } from '../../dist/lab/lab.js';
import { createNet, createSite } from '../../dist/lab/provisioning.js';
import { deleteNamespace } from '../../dist/linux/namespaces.js';
import { applyTable, deleteTable } from '../../dist/linux/nftables.js';
import { port } from '../../dist/model/network.js';
import { waitFor } from '../../dist/runtime/wait.js';
import { start } from './culvert.js';
import { listChildren } from './peer.js';
import { BRIDGES, World } from './world.js';

export class Cloud extends World {
  dir = mkdtempSync(join(tmpdir(), 'culvert-'));
  #guests = [];
  /** The switch ports that tenants' machines are plugged into. */
  guestTaps = [];
  #taps = [];

  constructor({ physicalNetworks = BRIDGES, ...options }) {
    super();
    this.lab = new Lab({
      dir: this.dir,
      cluster: false,
      physicalNetworks: new Map(Object.entries(physicalNetworks)),
      ...options,
    });
  }

  async start(agents) {
    await this.lab.start(agents);
    this.api = this.lab.admin();
    await this.addInternet();
    return this;
  }

  /** An overlay network with a subnet for each prefix, and the machine `name` at .10 on `host`. Gives the subnets. */
  async addOverlay(host, name = 'host-a', prefixes = ['10.1.0.', 'fd00:1::']) {
    const each = (last) => prefixes.map((prefix) => `${prefix}${last}`);
    const sized = (last) => each(last).map((address) => `${address}/${address.includes(':') ? 64 : 24}`);
    const { id: network_id, subnetIds } = await createNet(this.api, {}, sized(0));
    const fixed_ips = each(10).map((ip_address) => ({ ip_address }));
    const { id, mac_address: mac } = await this.api.create(port, { network_id, fixed_ips });
    this.#guests.push(name);
    this.guestTaps.push(`tap${id}`.slice(0, 14));
    await host.chassis.plugGuest(name, { id, mac, mtu: 1442 }, sized(10), each(1));
    this.subnets ??= { a: subnetIds[0], a6: subnetIds[1] };
    return subnetIds;
  }

  /** `count` sites, each with a machine `guest-<n>` on `host` and a tunnel that is up, from 10.100.n.0/24 to the peer. */
  async addFleet(count, host, peer, { connection, farSide } = {}) {
    const sites = [];
    for (let number = 0; number < count; number++) {
      const subnetIds = await this.addOverlay(host, `guest-${number}`, [`10.100.${number}.`]);
      const site = await createSite(this.api, `site ${number}`, this.wan.id, subnetIds);
      sites.push({
        ...site,
        guest: `guest-${number}`,
        cidr: `10.100.${number}.0/24`,
        gateway: site.service.external_v4_ip,
      });
    }
    await peer.configure(
      ...sites.map(({ gateway, cidr }) => this.farSide(peer, { gateway, children: [[peer.cidr, cidr]], ...farSide })),
    );
    for (const site of sites) {
      site.connection = await this.active(await this.connect(peer, { subnetIds: site.subnetIds, connection }, site));
    }
    return sites;
  }

  async agents(query = '') {
    return (await this.api.request('GET', `agents?${query}`)).agents;
  }

  async agentOn({ name }) {
    return (await this.agents(`host=${name}`))[0];
  }

  /** The lab's hosts that the API says the router is on. */
  async hostsOf(routerId = this.site.routerId) {
    const { agents } = await this.api.request('GET', `routers/${routerId}/vpn-agents`);
    return this.lab.hosts.filter(({ name }) => agents.some(({ host }) => host === name));
  }

  routerFile({ machine }, routerId, ...path) {
    return join(machine.dir, 'state/routers', routerId, ...path);
  }

  daemonPid(host, routerId = this.site.routerId) {
    return pidIn(this.routerFile(host, routerId, 'ike/charon.pid'));
  }

  /** The child SAs of the router's daemons, on whichever hosts have one. */
  async children(routerId = this.site.routerId, hosts = this.lab.hosts) {
    const sockets = hosts.map((host) => this.routerFile(host, routerId, 'ike/charon.vici')).filter(existsSync);
    // A daemon that was killed leaves its socket behind.
    return (await Promise.all(sockets.map((socket) => listChildren(socket).catch(() => [])))).flat();
  }

  async #ctl(program, remote, args) {
    const { status, stdout, stderr } = await start(program, [`--db=${remote}`, '--timeout=60', ...args]).done;
    if (status !== 0) throw new Error(`${program} ${args.join(' ')}: ${stderr}`);
    return stdout.trim();
  }

  nbctl(...args) {
    return this.#ctl('ovn-nbctl', this.lab.ovnRemotes.northbound, args);
  }

  sbctl(...args) {
    return this.#ctl('ovn-sbctl', this.lab.ovnRemotes.southbound, args);
  }

  /** Some columns of a northbound table: a line for each row, sorted. */
  async northbound(table, ...columns) {
    const text = await this.nbctl(
      '--format=csv',
      '--no-headings',
      '--data=bare',
      `--columns=${columns}`,
      'list',
      table,
    );
    return text.split('\n').filter(Boolean).sort();
  }

  /** Waits until the agents have been pinged `count` more times, which is time enough for as many verdicts. */
  async pings(count) {
    const now = async () => Number(await this.nbctl('get', 'NB_Global', '.', 'nb_cfg'));
    const target = (await now()) + count;
    await waitFor('pings', async () => (await now()) >= target, { timeoutMs: 60_000, everyMs: 100 });
  }

  /** Silently drops what the host sends to a TCP port. */
  block({ name }, tcpPort) {
    return applyTable(name, 'fault', {
      output: { hook: 'type filter hook output priority 0', rules: [`tcp dport ${tcpPort} drop`] },
    });
  }

  unblock({ name }) {
    return deleteTable(name, 'fault');
  }

  /** The server that holds the northbound lock. */
  leader() {
    return this.lab.servers.find(
      ({ service }) => service.pid && /Holding the(?!.*Lost the northbound)/s.test(service.said),
    );
  }

  /** A growing list of what passes through the broker, as { topic, method, args, kind }. */
  async tapBus() {
    const connection = await connect(this.lab.rabbit.url.replace('rabbit', 'amqp'));
    this.#taps.push(connection.on('error', () => undefined));
    const channel = (await connection.createChannel()).on('error', () => undefined);
    const { queue } = await channel.assertQueue('', { exclusive: true });
    await channel.bindQueue(queue, 'neutron', '#');
    const messages = Object.assign([], { channel });
    const note = ({ fields, content }) => {
      const { method, args, _msg_id } = JSON.parse(
        /^\{"oslo/.test(content) ? JSON.parse(content)['oslo.message'] : '{}',
      );
      messages.push({ topic: fields.routingKey, method, args, kind: _msg_id ? 'call' : 'cast' });
    };
    await channel.consume(queue, (message) => message && note(message), { noAck: true });
    return messages;
  }

  story(length = 3000) {
    const { servers, hosts } = this.lab;
    const logs = [...servers.map(({ service }) => service.log), ...hosts.map(({ agent }) => agent.log)];
    return logs.map((text) => text.slice(-length)).join('\n---\n');
  }

  async destroy() {
    for (const tap of this.#taps) await tap.close().catch(() => undefined);
    for (const peer of this.peers) await peer.destroy();
    for (const name of this.#guests) await deleteNamespace(name);
    await this.topology.remove();
    await this.lab.destroy();
    rmSync(this.dir, { recursive: true });
  }
}
