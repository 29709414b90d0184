// The sites of a chaos run. Each has a standing tunnel that carries traffic, and others that come, change and go.
import { setTimeout as sleep } from 'node:timers/promises';
import { Refused } from '../../dist/client/api-client.js';
import { createNet, createRouter, createSite, flat, prepareConnection } from '../../dist/lab/provisioning.js';
import { router } from '../../dist/model/network.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { PSK } from '../support/world.js';
import { BgpPeer } from './bgp-peer.js';
import { Periods } from './periods.js';

const DPD = { interval: 1, timeout: 3 };
/** The far ends' own DPD, so that they too forget the SAs of a gateway that has gone. */
const FAR_SIDE = { extra: 'dpd_delay = 5' };

/** It holds every LAN and the standing peers' subnets, but not the changing peers'. */
const COVERING = '10.0.0.0/9';

/**
 * `ha` counts under `l3`. A router without SNAT has no inbound filter either, which would hide a hole in the VPN's.
 * `bgp` has the number of a far end with BGP, which takes the place of the `standing` or the `changing` peer.
 */
const SITES = [
  { ha: true, covering: true, snat: true, bgp: { standing: 110 } },
  { ha: false, covering: true, snat: true },
  { ha: true, covering: false, snat: false, bgp: { changing: 140 } },
  { ha: false, covering: false, snat: true, bgp: { standing: 112 } },
];

/** For a run that compares one gateway with two. A far end must fail over as fast as we do, so it has BFD. */
const withBfd = (kind, number) => ({ ...kind, bfd: true, bgp: { ...kind.bgp, standing: 110 + 2 * number } });

/** Under `l3`, each LAN is a flat network. */
export const LANS = Object.fromEntries(SITES.map((_, number) => [`lan${number}`, `br-lan${number}`]));

/** What a write whose answer never came may have left: the old value or the new. Null stands for no row. */
class Slot {
  possible = [null];
  id;

  constructor(name, resource, attributes, changes) {
    Object.assign(this, { name, resource, attributes, changes });
  }
}

export class Tenants {
  peers = [];
  /** The peers, and the second far ends of those that have two. */
  farEnds = [];
  sites = [];
  slots = [];
  #cloud;
  #random;
  #gateways;
  #counts = { acknowledged: 0, unanswered: 0 };
  #surprises = [];

  /** `gateways` is the count for each site, or undefined for one gateway and far ends of every kind. */
  constructor(cloud, random, gateways) {
    this.#cloud = cloud;
    this.#random = random;
    this.#gateways = gateways;
  }

  /** The far ends and the sites, as yet without connections. */
  async build() {
    const usual = {};
    for (const [role, number] of Object.entries({ standing: 2, changing: 130 })) {
      const peer = await this.#cloud.addPeer(number);
      usual[role] = Object.assign(peer, { lanHost: `host-${number}`, declared: peer.cidr });
    }
    for (const [number, kind] of (this.#gateways ? SITES.map(withBfd) : SITES).entries()) {
      const peers = { ...usual };
      const options = { standing: { gateways: this.#gateways, bfd: kind.bfd }, changing: {} };
      for (const [role, far] of Object.entries(kind.bgp ?? {}))
        peers[role] = await BgpPeer.add(this.#cloud, far, options[role]);
      this.sites.push(await this.#addSite(number, kind, peers));
    }
    this.peers = [...new Set(this.sites.flatMap(({ peers }) => peers))];
    this.farEnds = this.peers.flatMap((peer) => [peer, peer.second ?? []].flat());
    return this;
  }

  async connect() {
    const cloud = this.#cloud;
    const { api } = cloud;
    const cidrOf = (far, site) => (far === site.standingPeer && site.covering ? COVERING : far.declared);
    for (const far of this.peers) {
      const gatewaysOf = (site) => site.gateways.slice(far === site.changingPeer ? site.changingIndex : 0);
      const farSide = (site) => ({
        gateway: gatewaysOf(site)[0],
        children: [[cidrOf(far, site), site.cidr]],
        ...FAR_SIDE,
      });
      const sites = this.sites.filter(({ peers }) => peers.includes(far));
      if (far.bgp) await far.serve({ ...sites[0], gateways: gatewaysOf(sites[0]) }, FAR_SIDE);
      else await far.configure(...sites.map((site) => cloud.farSide(far, farSide(site))));
    }
    for (const site of this.sites) {
      const { standingPeer: peer, subnetIds } = site;
      const connect = (far, gateway_index) =>
        cloud.connect(
          far,
          { subnetIds, peerCidrs: [cidrOf(peer, site)], connection: { dpd: DPD, gateway_index, ...far.bgp } },
          site,
        );
      site.connection = await connect(peer, 0);
      if (peer.second) await connect(peer.second, 1);
    }
    for (const site of this.sites) {
      const peer = site.changingPeer;
      const desired = {
        peerAddress: peer.address,
        peerCidrs: [peer.declared],
        psk: PSK,
        connection: { dpd: DPD, mtu: 1500, admin_state_up: true, gateway_index: site.changingIndex, ...peer.bgp },
      };
      const changes = { admin_state_up: [true, false], psk: [PSK, 'wrong'], mtu: [1400, 1450] };
      this.slots.push(
        Object.assign(
          new Slot(`of ${site.name}`, siteConnection, await prepareConnection(api, site, desired), changes),
          {
            site,
          },
        ),
      );
    }
    // The first and last service of a router, which makes and removes a gateway.
    const router_id = await createRouter(api, cloud.wan.id, []);
    const changes = { admin_state_up: [true, false], ...(this.#gateways === 2 && { gateway_count: [1, 2] }) };
    this.slots.push(
      new Slot('lone service', vpnService, { router_id, admin_state_up: true, gateway_count: 1 }, changes),
    );
  }

  /** For a cloud at rest, after `lostWrites`. */
  isConnected(site, peer) {
    if (peer === site.standingPeer) return site.connection !== undefined;
    return this.slots.some((slot) => slot.site === site && slot.possible[0] !== null);
  }

  /** The cloud is right, so each connection has taken effect, and holds until someone asks to delete it. */
  noteConverged() {
    for (const site of this.sites) {
      site.flushed.close();
      for (const peer of site.peers) if (this.isConnected(site, peer)) site.connected.get(peer).open();
    }
  }

  /** Writes through either server until it is stopped. */
  change() {
    const stopping = new AbortController();
    const { signal } = stopping;
    const writers = this.slots.map(async (slot) => {
      while (!signal.aborted) {
        await this.#write(slot, this.#cloud.lab.admin(this.#random.between(0, 1)));
        await sleep(this.#random.between(100, 1200), undefined, { signal }).catch(() => undefined);
      }
    });
    return {
      async stop() {
        stopping.abort();
        await Promise.all(writers);
      },
    };
  }

  /** A line for each acknowledged write that is lost, and for each answer that no fault excuses. */
  async lostWrites(api) {
    for (const slot of this.slots) await this.#look(slot, api);
    return this.#surprises.splice(0);
  }

  summary() {
    return `${this.#counts.acknowledged} writes acknowledged, ${this.#counts.unanswered} not`;
  }

  async #addSite(number, kind, { standing, changing }) {
    const cloud = this.#cloud;
    const { api, lab } = cloud;
    const [name, guest, prefix] = [`site-${number}`, `guest-${number}`, `10.100.${number}.`];
    const addFlat = async () => {
      const link = { bridge: LANS[`lan${number}`], addresses: [`${prefix}10/24`] };
      await cloud.topology.addHost(guest, [link], [`${prefix}1`]);
      return (await createNet(api, flat(`lan${number}`), [`${prefix}0/24`])).subnetIds;
    };
    const subnetIds = await (lab.ovnRemotes ? cloud.addOverlay(lab.hosts.at(-1), guest, [prefix]) : addFlat());
    const ha = kind.ha && !lab.ovnRemotes;
    const site = await createSite(api, name, cloud.wan.id, subnetIds, ha ? { ha } : {});
    const external_gateway_info = { network_id: cloud.wan.id, enable_snat: kind.snat };
    const { external_gateway_info: uplink } = await api.update(router, site.routerId, { external_gateway_info });
    const { gateways } = await api.update(vpnService, site.service.id, { gateway_count: this.#gateways ?? 1 });
    return {
      ...site,
      ...kind,
      ha,
      number,
      name,
      guest,
      cidr: `${prefix}0/24`,
      address: `${prefix}10`,
      gateways: gateways.map(({ external_v4_ip }) => external_v4_ip),
      /** The gateway that has the changing connection. */
      changingIndex: number % gateways.length,
      routerAddress: uplink.external_fixed_ips.find(({ ip_address }) => ip_address.includes('.')).ip_address,
      standingPeer: standing,
      changingPeer: changing,
      peers: [standing, changing],
      /** By peer, when a connection to it was surely in effect. */
      connected: new Map([standing, changing].map((peer) => [peer, new Periods()])),
      /** When its firewall may have been missing, as a fault had flushed it. */
      flushed: new Periods(),
    };
  }

  async #look(slot, api) {
    const rows = await api.list(slot.resource, new URLSearchParams({ name: slot.name }));
    const [row = null] = rows;
    const fits = (wanted) =>
      wanted && row ? Object.keys(slot.changes).every((field) => row[field] === wanted[field]) : wanted === row;
    if (rows.length > 1 || !slot.possible.some(fits)) {
      this.#surprises.push(
        `an acknowledged write is lost: "${slot.name}" is ${JSON.stringify(rows)}, not one of ${JSON.stringify(slot.possible)}`,
      );
    }
    slot.possible = [row];
    slot.id = row?.id;
  }

  async #write(slot, api) {
    try {
      if (slot.possible.length > 1) await this.#look(slot, api);
    } catch {
      return;
    }
    const [before] = slot.possible;
    const field = this.#random.pick(Object.keys(slot.changes));
    const change = { [field]: this.#random.pick(slot.changes[field]) };
    const [after, send] = !before
      ? [
          slot.attributes,
          async () => (slot.id = (await api.create(slot.resource, { ...slot.attributes, name: slot.name })).id),
        ]
      : this.#random.between(0, 3) === 0
        ? [null, () => api.remove(slot.resource, slot.id)]
        : [{ ...before, ...change }, () => api.update(slot.resource, slot.id, change)];
    if (after === null) slot.site?.connected.get(slot.site.changingPeer).close();
    try {
      await send();
      slot.possible = [after];
      this.#counts.acknowledged += 1;
    } catch (error) {
      const excused =
        !(error instanceof Refused) || ['ServiceUnavailable', 'RouterReschedulingFailed'].includes(error.type);
      if (!excused) this.#surprises.push(`an acknowledged write is lost, or the server failed: ${error.message}`);
      slot.possible = [before, after];
      this.#counts.unanswered += 1;
    }
  }
}
