/*
 * One cloud, one router and a few far ends, for many tests in a row: in an emulated guest a start takes half a minute.
 * It hides which provider and which engine run the tunnels. The topology is that of ../support/world.js.
 */

import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { pidIn, textOf } from '../../dist/lab/files.js';
import { ping } from '../../dist/lab/topology.js';
import { terminate } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { Cloud } from '../support/cloud.js';
import { installLibreswan } from '../support/libreswan.js';
import { LibreswanPeer } from '../support/libreswan-peer.js';
import { Peer } from '../support/peer.js';
import { RoutedSite } from '../support/routed-site.js';
import { lastMessageTo, World } from '../support/world.js';
import { expected, farSettings, inApiWords, USUAL } from './algorithms.js';

const DEADLINE_MS = Number(process.env.CULVERT_DEADLINE_MS ?? 120_000);
const FILES = { strongswan: 'ike/charon', libreswan: 'pluto/pluto' };

/** Waits until `probe` gives a value that `accept` takes. It pauses for longer than a look took, to leave the core to the daemons. */
export async function until(what, probe, accept = Boolean) {
  const deadline = performance.now() + DEADLINE_MS;
  for (;;) {
    const began = performance.now();
    const value = await probe();
    if (accept(value)) return value;
    if (began > deadline) throw new Error(`Gave up waiting for ${what}; last seen: ${JSON.stringify(value)}`);
    await sleep(Math.min(20 + 2 * (performance.now() - began), 1000));
  }
}

export class Rig {
  #idle = [];
  #busy = [];
  #connections = [];
  #routedSites = new Map();
  #routedInUse = new Set();
  #number = 1;
  #agentKilled = false;

  /**
   * A setup is { provider, esp, engines, brief, ikeVersions }. The router starts with the first engine; `brief` makes
   * tests repeat less. `ikeVersions` are those of the tunnels that run beside the tests.
   */
  constructor(setup) {
    Object.assign(this, { ikeVersions: setup.brief ? ['v2'] : ['v2', 'v1'] }, setup, { engine: setup.engines[0] });
  }

  async start() {
    const { provider, engines, esp } = this;
    if (engines.includes('libreswan')) await installLibreswan();
    const config = `[culvert]\npending_timeout = 1\nforbidden_algorithms =\nengines = ${engines}\nesp = ${esp}\n[DEFAULT]\ndebug = false\n`;
    if (provider === 'l3') {
      this.world = await World.create(config);
    } else {
      const cloud = new Cloud({ provider, hosts: 1, config });
      this.world = await cloud.start();
      [this.host] = cloud.lab.hosts;
      await cloud.addOverlay(this.host);
      [cloud.subnets.b] = await cloud.addOverlay(this.host, 'host-b', ['10.1.1.']);
      await cloud.addSite();
    }
    this.api = this.world.api;
    this.offers = (await this.api.request('GET', 'agents')).agents[0].configurations.engines;
    this.namespace = `${provider === 'l3' ? 'qrouter' : 'qvpn'}-${this.world.site.routerId}`;
    return this;
  }

  get offer() {
    return this.offers.find(({ name }) => name === this.engine);
  }

  /** Replaces the router's service with one of that flavor. */
  async useEngine(engine) {
    if (engine === this.engine) return;
    const { api, world } = this;
    const [{ id: flavor_id }] = (await api.request('GET', `flavors?name=${engine}`)).flavors;
    await api.remove(vpnService, world.site.service.id);
    world.use({ ...world.site, service: await api.create(vpnService, { router_id: world.site.routerId, flavor_id }) });
    this.engine = engine;
  }

  /** A far end with no configuration, until `clear`. */
  async peer(kind = 'strongswan') {
    if (kind === 'libreswan') await installLibreswan();
    const index = this.#idle.findIndex((peer) => peer.kind === kind);
    const [peer] = index < 0 ? [await this.newPeer(kind)] : this.#idle.splice(index, 1);
    this.#busy.push(peer);
    return peer;
  }

  /** One that `clear` leaves alone. */
  async newPeer(kind = 'strongswan') {
    const n = ++this.#number;
    return Object.assign(await this.world.addPeer(n, kind === 'libreswan' ? LibreswanPeer : Peer), { n });
  }

  /** A far site with two route-based edges and no configuration, until `clear`. */
  async routedSite(number = 100) {
    const site = this.#routedSites.get(number) ?? (await RoutedSite.add(this.world, number));
    this.#routedSites.set(number, site);
    this.#routedInUse.add(site);
    return site;
  }

  /** Our side alone, until `clear`. */
  async connect(peer, desired) {
    const connection = await this.world.connect(peer, desired);
    this.#connections.push(connection);
    return connection;
  }

  /** The same, for a connection whose status is `waiting_for_peer` from the start: it waits until the daemon has it. */
  async listen(peer, desired) {
    const connection = await this.connect(peer, desired);
    await this.applied(connection);
    // An earlier test's connection may have left an exchange half done there.
    await peer.hangUp();
    return connection;
  }

  /** The far end's side of the same connection. */
  farSide(peer, desired = {}, changes = {}) {
    return this.world.farSide(peer, {
      ...farSettings(desired.ike, desired.ipsec),
      ...(desired.psk && { psk: desired.psk }),
      ...changes,
    });
  }

  /** Both sides, up. */
  async tunnel(peer, desired, farChanges) {
    await peer.configure(this.farSide(peer, desired, farChanges));
    const connection = await this.active(await this.connect(peer, desired));
    await lastMessageTo(peer, desired);
    return connection;
  }

  becomes({ id }, accept, what) {
    const show = async () => {
      const { status, status_reason, status_detail } = await this.api.show(siteConnection, id);
      return { id, status, status_reason, status_detail };
    };
    return until(`the connection to be ${what}`, show, accept);
  }

  /** Waits until the gateway has the settings that `connection` shows. */
  applied({ id, generation }) {
    const show = () => this.api.show(siteConnection, id);
    return until('the change to be applied', show, (now) => now.observed_generation >= generation);
  }

  /** Gives the connection new policies, which differ from the usual ones in what is given. */
  async changePolicies({ id }, { ike, ipsec }) {
    const body = {
      ...(ike && { ikepolicy_id: (await this.api.create(ikePolicy, { ...USUAL, ike_version: 'v2', ...ike })).id }),
      ...(ipsec && { ipsecpolicy_id: (await this.api.create(ipsecPolicy, { ...USUAL, ...ipsec })).id }),
    };
    const answer = await this.api.request('PUT', `${siteConnection.path}/${id}/policies`, body);
    return this.applied(answer.ipsec_site_connection);
  }

  active(connection) {
    return this.becomes(connection, ({ status }) => status === 'ACTIVE', 'ACTIVE');
  }

  down(connection, reason) {
    return this.becomes(connection, (now) => now.status !== 'ACTIVE' && now.status_reason === reason, reason);
  }

  reaches(from, to) {
    return until(`${from} to reach ${to}`, async () => (await ping(from, to, 1, 1)).received);
  }

  /** The SPIs that our gateway has. */
  async spis() {
    if (this.esp === 'userspace')
      return (await this.world.children().catch(() => [])).flatMap((sa) => [sa['spi-in'], sa['spi-out']]);
    const states = await run('ip', ['xfrm', 'state'], { namespace: this.namespace });
    return [...states.matchAll(/spi 0x(\w+)/g)].map(([, spi]) => spi);
  }

  /** Waits for the same SAs on both gateways. Gives what the Internet sees of three pings. */
  async traffic(peer, { from = 'host-a', to = peer.host } = {}) {
    await until('the same SAs at both ends', async () => {
      const [theirs, ours] = [await peer.negotiated(), await this.spis()];
      return theirs.length > 0 && theirs.every(({ spis }) => spis.every((spi) => ours.includes(spi)));
    });
    await this.reaches(from, to);
    const capture = await this.world.capture();
    const { received } = await ping(from, to, 3, 20);
    const { esp, clear } = await capture.stop();
    return { received, protected: esp >= 6, clear };
  }

  /**
   * What the far end says of the tunnel of `desired`, in the API's words. In IKEv2 the first child has no group of its own,
   * so it is rekeyed first.
   */
  async negotiated(peer, desired = {}) {
    const look = async () => (await peer.negotiated()).at(-1);
    const first = await until('a child SA at the far end', look);
    if (expected(desired.ike).version === 2) await peer.rekey();
    const { version, ike, child, protocol, mode } =
      first.version === 1
        ? first
        : await until('a rekey', look, (now) => now && !isDeepStrictEqual(now.spis, first.spis));
    return { version, ike: inApiWords(ike), child: inApiWords(child), protocol, mode };
  }

  daemonFile(extension) {
    const { world, host } = this;
    const router = host
      ? world.routerFile(host, world.site.routerId)
      : join(world.box.dir, 'routers', world.site.routerId);
    return join(router, `${FILES[this.engine]}.${extension}`);
  }

  daemonPid() {
    return pidIn(this.daemonFile('pid'));
  }

  get daemonLog() {
    return textOf(this.daemonFile('log'));
  }

  get agentLog() {
    return this.host ? this.host.agent.log : this.world.box.log;
  }

  get agentPid() {
    return (this.host?.agent ?? this.world.box).pid;
  }

  killAgent() {
    this.#agentKilled = true;
    return this.host ? this.host.agent.kill() : this.world.box.stop('SIGKILL');
  }

  startAgent() {
    this.#agentKilled = false;
    return this.host ? this.host.agent.start() : this.world.box.start();
  }

  async remove(connection) {
    this.#connections = this.#connections.filter(({ id }) => id !== connection.id);
    await this.api.remove(siteConnection, connection.id);
  }

  /** Removes the connections, and takes the far ends back. */
  async clear() {
    if (this.#agentKilled) await this.startAgent();
    for (const connection of this.#connections) await this.remove(connection);
    for (const peer of this.#busy.splice(0).reverse()) {
      await peer.configure();
      await peer.hangUp();
      this.#idle.unshift(peer);
    }
    for (const site of this.#routedInUse) await site.clear();
    this.#routedInUse.clear();
  }

  story() {
    const logs = [this.agentLog, this.daemonLog, ...[...this.#busy, ...this.#routedInUse].map((peer) => peer.log)];
    const chatter = /^.*("audit"|\[NET\]|\[ENC\]|DPD request|vendor ID|proposals \(conn).*\n/gm;
    return logs.map((log) => log.replace(chatter, '').slice(-8000)).join('\n---\n');
  }

  async destroy() {
    if (!this.world) return;
    const pid = this.daemonPid();
    await this.world.destroy();
    if (pid) await terminate(pid, 0);
  }
}
