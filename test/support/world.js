/*
 * One topology for the tunnel tests and benchmarks. Every link also has IPv6.
 *
 *   host-a 10.1.0.10 ─┐                                         ┌─ peer-2 203.0.113.2 ── host-2 10.2.0.10, 10.2.1.10
 *                     ├─ router 198.51.100.x ── internet ───────┤
 *   host-b 10.1.1.10 ─┘   (Culvert)           (captures here)   └─ peer-3 203.0.113.3 ── host-3 10.3.0.10, 10.3.1.10
 */
import { Capture } from '../../dist/lab/capture.js';
import { createNet, createSite, flat, prepareConnection } from '../../dist/lab/provisioning.js';
import { ping, Topology } from '../../dist/lab/topology.js';
import { setForwarding } from '../../dist/linux/namespaces.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { waitFor } from '../../dist/runtime/wait.js';
import { Box, start } from './culvert.js';
import { listChildren, Peer } from './peer.js';

export const PSK = 'correct horse battery staple';
export const BRIDGES = { wan: 'br-wan', a: 'br-a', b: 'br-b' };

/** In IKEv1 the initiator has its SA one message before the responder. */
export async function lastMessageTo(peer, desired) {
  if (desired?.ike?.ike_version !== 'v1') return;
  await waitFor("the peer's SA", async () => (await peer.negotiated()).length > 0, { timeoutMs: 120_000, everyMs: 50 });
}

export class World {
  topology = new Topology();
  peers = [];

  async addInternet() {
    await this.topology.addBridges(['br-far']);
    await this.topology.addRouter('internet', [
      { bridge: 'br-wan', addresses: ['198.51.100.1/24', '2001:db8:1::1/64'] },
      { bridge: 'br-far', addresses: ['203.0.113.1/24', '2001:db8:2::1/64'] },
    ]);
    await this.addWan();
  }

  async addWan() {
    this.wan = await createNet(this.api, { 'router:external': true, ...flat('wan') }, [
      '198.51.100.0/24',
      '2001:db8:1::/64',
    ]);
  }

  /** Two flat networks, with host-a and host-b on them. */
  async addLans() {
    const { topology } = this;
    await topology.addHost(
      'host-a',
      [{ bridge: 'br-a', addresses: ['10.1.0.10/24', 'fd00:1::10/64'] }],
      ['10.1.0.1', 'fd00:1::1'],
    );
    await topology.addHost('host-b', [{ bridge: 'br-b', addresses: ['10.1.1.10/24'] }], ['10.1.1.1']);
    const a = await createNet(this.api, flat('a'), ['10.1.0.0/24', 'fd00:1::/64']);
    const b = await createNet(this.api, flat('b'), ['10.1.1.0/24']);
    this.subnets = { a: a.subnetIds[0], a6: a.subnetIds[1], b: b.subnetIds[0] };
  }

  /** Makes the site that the other methods mean unless they are told another. */
  async addSite(attributes) {
    return this.use(await createSite(this.api, 'here', this.wan.id, Object.values(this.subnets), attributes));
  }

  use(site) {
    this.site = site;
    this.gateway = site.service.external_v4_ip;
    this.gateway6 = site.service.external_v6_ip;
    return site;
  }

  async build(box) {
    await this.topology.addBridges(Object.values(BRIDGES));
    this.box = await box.start();
    this.api = box.admin;
    await this.addInternet();
    await this.addLans();
    await this.addSite();
    this.namespace = `qrouter-${this.site.routerId}`;
    await waitFor('the router to forward', async () => (await ping('host-b', '203.0.113.1', 1, 0.1)).received === 1, {
      timeoutMs: 60_000,
    });
    return this;
  }

  static create(config) {
    return new World().build(new Box({ bridges: BRIDGES, config }));
  }

  /** Peer `n` guards 10.n.0.0/24, 10.n.1.0/24 and fd00:n::/64. */
  async addPeer(n, Kind = Peer) {
    const lan = (last) => ({
      bridge: `br-${n}`,
      addresses: [`10.${n}.0.${last}/24`, `10.${n}.1.${last}/24`, `fd00:${n}::${last}/64`],
    });
    const wan = { bridge: 'br-far', addresses: [`203.0.113.${n}/24`, `2001:db8:2::${n}/64`] };
    await this.topology.addBridges([`br-${n}`]);
    await this.topology.addRouter(`peer-${n}`, [wan, lan(1)], ['203.0.113.1', '2001:db8:2::1']);
    await this.topology.addHost(`host-${n}`, [lan(10)], [`10.${n}.0.1`, `fd00:${n}::1`]);
    const peer = Object.assign(await new Kind(`peer-${n}`, `203.0.113.${n}`, `2001:db8:2::${n}`).start(), {
      cidr: `10.${n}.0.0/24`,
      host: `10.${n}.0.10`,
    });
    this.peers.push(peer);
    return peer;
  }

  /** The peer's side of the usual connection: its first subnet to 10.1.0.0/24. */
  farSide(peer, changes = {}) {
    return { gateway: this.gateway, psk: PSK, children: [[peer.cidr, '10.1.0.0/24']], ...changes };
  }

  /** Our side of it. */
  async connect(peer, desired = {}, site = this.site) {
    const usual = { peerAddress: peer.address, peerCidrs: [peer.cidr], psk: PSK, subnetIds: [this.subnets?.a] };
    return this.api.create(siteConnection, await prepareConnection(this.api, site, { ...usual, ...desired }));
  }

  /** Both sides, up. */
  async tunnelTo(peer, desired = {}, farChanges = {}) {
    await peer.configure(this.farSide(peer, farChanges));
    const connection = await this.active(await this.connect(peer, desired));
    await lastMessageTo(peer, desired);
    return connection;
  }

  active({ id }) {
    return this.api.connectionBecomes(id, { status: 'ACTIVE' }, 60_000);
  }

  down({ id }, reason) {
    return this.api.connectionBecomes(id, { status: 'DOWN', status_reason: reason }, 60_000);
  }

  update({ id }, attributes) {
    return this.api.update(siteConnection, id, attributes);
  }

  /**
   * Gives what the agent has seen after this call. A slow agent answers with what it saw last, and its next look may
   * have begun already, so of its stale answers only the third that differs is new enough.
   */
  diagnose(connection) {
    const looks = new Set();
    const isCurrent = ({ source, observed_at }) => source !== 'stale' || looks.add(observed_at).size > 2;
    const current = () => this.diagnoseOnce(connection).then((answer) => isCurrent(answer) && answer);
    return waitFor('current diagnostics', current, { timeoutMs: 120_000 });
  }

  async diagnoseOnce({ id }) {
    return (await this.api.request('GET', `${siteConnection.path}/${id}/diagnostics`)).diagnostics;
  }

  async peerFiles({ id }, format) {
    return (await this.api.request('GET', `${siteConnection.path}/${id}/peer-config?format=${format}`)).peer_config
      .files;
  }

  /** The child SAs on our gateway, as swanctl shows them. */
  children() {
    return listChildren(this.box.daemonFile(this.site.routerId, 'vici'));
  }

  capture() {
    return Capture.start('internet');
  }

  setLink(up) {
    return setForwarding('internet', up);
  }

  /** The ends of the logs, for a test that failed. */
  story() {
    return this.box.story();
  }

  async destroy() {
    for (const peer of this.peers) await peer.destroy();
    await this.box.destroy();
    await this.topology.remove();
  }
}

/** Sends `bytes` over TCP, and gives how many arrived. */
export async function transfer(from, to, address, bytes) {
  const node = (namespace, script) => start('ip', ['netns', 'exec', namespace, process.execPath, '-e', script]);
  const receiver = node(
    to,
    `const server = net.createServer((socket) => socket.resume().on('end', () => server.close(() => console.log('got', socket.bytesRead))));
     server.listen(5001, () => console.log('listening'));`,
  );
  await receiver.says(/listening/);
  await node(from, `net.connect(5001, '${address}').end(Buffer.alloc(${bytes}))`).done;
  return Number((await receiver.says(/got (\d+)/))[1]);
}
