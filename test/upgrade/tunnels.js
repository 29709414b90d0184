/*
 * The tunnels that must outlive an upgrade, and what is asked of them.
 *
 * Each site has three: IKEv2 to peer 2, IKEv1 to peer 3, and a response-only one that peer 4 starts. A ping runs through
 * each. The SPIs are read at the peers, which share no code with either version. Peer 5 is kept for changes.
 */
import { expect, onTestFinished } from 'vitest';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection } from '../../dist/model/vpn.js';
import { AWKWARD_TEXT } from '../released/stored-values.js';
import { Stream } from '../support/stream.js';
import { leakOf, reaches } from '../support/tunnels.js';

const UNKNOWN_CIPHER = 'future-cipher';

export const KINDS = [
  { name: 'IKEv2', peerNumber: 2, desired: { psk: AWKWARD_TEXT }, farSide: { psk: AWKWARD_TEXT } },
  { name: 'IKEv1', peerNumber: 3, desired: { ike: { ike_version: 'v1' } }, farSide: { version: 1 } },
  { name: 'response-only', peerNumber: 4, desired: { connection: { initiator: 'response-only' } }, peerStarts: true },
];

const sasOf = async (peer) =>
  (await peer.children())
    .map(({ ike, ...child }) =>
      [ike['initiator-spi'], ike['responder-spi'], child['spi-in'], child['spi-out']].join('/'),
    )
    .sort();

export class Tunnels {
  #world;
  #sites;
  #sparePeer;
  #sas;
  #pingEveryMs;
  /** Each as { site, peer, connection, peerStarts }. */
  #tunnels = [];
  /** Each as { name, to, stream, firstReply }. Losses count from that reply on. */
  #pings = [];

  /** Each site has a `name`, and a `guest` in its first subnet, `cidr`. */
  constructor(world, sites, pingEveryMs = 20) {
    this.#pingEveryMs = pingEveryMs;
    this.#world = world;
    this.#sites = sites;
  }

  /** Brings them up, starts the pings and notes the SPIs. */
  async start(kinds = KINDS) {
    const paths = [];
    for (const { name, peerNumber, peerCidr, desired, farSide, peerStarts, alsoPing = [] } of kinds) {
      const peer = await this.#addPeer(peerNumber, farSide, peerCidr);
      for (const site of this.#sites) {
        this.#tunnels.push({ site, peer, peerStarts, connection: await this.#connect(site, peer, desired) });
        for (const to of [peer.host, ...alsoPing]) paths.push([`${name}, from ${site.name} to ${to}`, site.guest, to]);
      }
    }
    this.#sparePeer = await this.#addPeer(5);
    await this.#bringUp();
    for (const [name, from, to] of paths) {
      const stream = new Stream(from, to, this.#pingEveryMs);
      this.#pings.push({ name, to, stream, firstReply: 0 });
      onTestFinished(() => stream.stop());
      await stream.flows();
    }
    this.#sas = await this.#sasNow();
    expect(this.#sas.map((sas) => sas.length)).toEqual(kinds.map(() => this.#sites.length));
    return this;
  }

  /** Since `start`, no SA has been replaced and no packet has been lost. */
  async expectUndisturbed(when) {
    await Promise.all(this.#pings.map(({ stream }) => stream.flows()));
    const losses = this.#pings
      .map(({ name, stream, firstReply }) => [name, stream.lostSince(firstReply)])
      .filter(([, lost]) => lost > 0);
    expect({ losses, sas: await this.#sasNow() }, when).toEqual({ losses: [], sas: this.#sas });
  }

  /** Waits until `address` answers, and from then on counts only its new losses. */
  async excuseLossesTo(address) {
    for (const ping of this.#pings.filter(({ to }) => to === address)) {
      await ping.stream.flows();
      ping.firstReply = ping.stream.replies.length - 1;
    }
  }

  /** On each site, a new connection comes up, answers a request for diagnostics, and goes when it is deleted. */
  async expectChangesToWork() {
    const [world, peer] = [this.#world, this.#sparePeer];
    for (const site of this.#sites) {
      const connection = await world.active(await this.#connect(site, peer));
      await reaches(site.guest, peer.host).toBe(1);
      await expect.poll(async () => (await world.diagnose(connection)).packets_in).toBeGreaterThan(0);
      await world.api.remove(siteConnection, connection.id);
      await world.api.remove(ikePolicy, connection.ikepolicy_id);
      await world.api.remove(ipsecPolicy, connection.ipsecpolicy_id);
      for (const id of [connection.local_ep_group_id, connection.peer_ep_group_id])
        await world.api.remove(endpointGroup, id);
      await expect.poll(() => peer.children()).toEqual([]);
    }
  }

  /**
   * Gives a running tunnel of each site a cipher that no version has, as a newer server would store it, with
   * `runSql`. That tunnel must be firewalled and reported, and must come back when the cipher is taken back.
   */
  async expectUnknownCipherToBeRefused(runSql) {
    const [world, peer] = [this.#world, this.#sparePeer];
    for (const site of this.#sites) {
      const connection = await world.active(await this.#connect(site, peer));
      await reaches(site.guest, peer.host).toBe(1);
      const setCipher = (cipher) =>
        runSql(`update ipsecpolicies set encryption_algorithm = '${cipher}' where id = '${connection.ipsecpolicy_id}'`);

      await setCipher(UNKNOWN_CIPHER);
      expect((await world.down(connection, 'unsupported_on_host')).status_detail).toContain(UNKNOWN_CIPHER);
      await expect.poll(() => peer.children()).toEqual([]);
      expect(await leakOf(world, site.guest, peer.host)).toEqual([]);
      for (const { connection } of this.#tunnels) await world.active(connection);

      await setCipher('aes-256');
      await world.active(connection);
      await reaches(site.guest, peer.host).toBe(1);
      // Without the connection the same ping does leave in clear, so the capture would have shown a leak.
      await world.api.remove(siteConnection, connection.id);
      await expect.poll(() => peer.children()).toEqual([]);
      await expect.poll(() => leakOf(world, site.guest, peer.host)).not.toEqual([]);
    }
  }

  /** Ends the pings and every SA. Only the stored keys can bring the tunnels back. */
  async expectKeysToWork() {
    for (const { stream } of this.#pings) stream.stop();
    for (const { connection } of this.#tunnels) await this.#world.update(connection, { admin_state_up: false });
    await expect.poll(async () => (await this.#sasNow()).flat()).toEqual([]);
    for (const { connection } of this.#tunnels) await this.#world.update(connection, { admin_state_up: true });
    await this.#bringUp();
  }

  async #bringUp() {
    for (const { site, peer, connection, peerStarts } of this.#tunnels) {
      if (peerStarts) {
        await this.#world.down(connection, 'waiting_for_peer');
        // That reason is also a new connection's, before its daemon listens. The peer then sends its request again.
        await peer.initiate(this.#sites.indexOf(site));
      }
      await this.#world.active(connection);
      await reaches(site.guest, peer.host).toBe(1);
    }
  }

  async #addPeer(number, changes, cidr) {
    const peer = await this.#world.addPeer(number);
    peer.cidr = cidr ?? peer.cidr;
    const farSideOf = ({ service, cidr }) =>
      this.#world.farSide(peer, { gateway: service.external_v4_ip, children: [[peer.cidr, cidr]], ...changes });
    await peer.configure(...this.#sites.map(farSideOf));
    return peer;
  }

  #connect(site, peer, desired) {
    return this.#world.connect(peer, { subnetIds: site.subnetIds.slice(0, 1), ...desired }, site);
  }

  #sasNow() {
    return Promise.all([...new Set(this.#tunnels.map(({ peer }) => peer))].map(sasOf));
  }
}
