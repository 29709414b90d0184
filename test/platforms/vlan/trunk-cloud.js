/*
 * A lab whose hosts have one physical network, a trunk.
 *
 *   VLAN 10  the uplink
 *   VLAN 20  host-a 10.1.0.10, the site's LAN
 *   VLAN 30  host-b 10.1.0.11, another customer's LAN with the same addresses
 *   untagged host-c 10.1.0.12, a third customer's
 */
import { expect } from 'vitest';
import { createNet, createRouter, flat } from '../../../dist/lab/provisioning.js';
import { ping } from '../../../dist/lab/topology.js';
import { run } from '../../../dist/linux/run.js';
import { port } from '../../../dist/model/network.js';
import { frameTo, probePacket } from '../../boundary/packets.js';
import { Cloud } from '../../support/cloud.js';
import { sourceOf, TrunkSwitch, tagged } from '../../support/trunk-switch.js';
import { cleanUpAfterTest, reaches } from '../../support/tunnels.js';

const ACCESS = { 10: 'br-wan', 20: 'br-a', 30: 'br-b', none: 'br-c' };
const LANS = [
  { vlan: 20, host: 'host-a', address: '10.1.0.10' },
  { vlan: 30, host: 'host-b', address: '10.1.0.11' },
  { vlan: 'none', host: 'host-c', address: '10.1.0.12' },
];

const segment = (id) => ({
  ...flat('trunk'),
  ...(id !== 'none' && { 'provider:network_type': 'vlan', 'provider:segmentation_id': id }),
});

class TrunkCloud extends Cloud {
  switch = new TrunkSwitch();
  /** By VLAN: the machine, the router and its MAC there. */
  lans = {};
  #probes = 0;

  async addInternet() {
    await this.topology.addBridges(Object.values(ACCESS));
    await this.switch.start(this.topology, 'br-trunk', ACCESS);
    await super.addInternet();
  }

  async addWan() {
    this.wan = await createNet(this.api, { 'router:external': true, ...segment(10) }, ['198.51.100.0/24']);
  }

  /** The first is the site's. Each of the others gets a router of its own. */
  async addCustomers(siteAttributes) {
    for (const lan of LANS) {
      const { vlan, host, address } = lan;
      await this.topology.addHost(host, [{ bridge: ACCESS[vlan], addresses: [`${address}/24`] }], ['10.1.0.1']);
      const { id, subnetIds } = await createNet(this.api, segment(vlan), ['10.1.0.0/24']);
      this.subnets ??= { a: subnetIds[0] };
      const routerId = this.site
        ? await createRouter(this.api, this.wan.id, subnetIds)
        : (await this.addSite(siteAttributes)).routerId;
      const [{ mac_address: mac }] = await this.api.list(port, `network_id=${id}`);
      this.lans[vlan] = { ...lan, routerId, mac };
    }
    for (const { host } of LANS) await reaches(host, '198.51.100.1').toBe(1);
  }

  /** No machine reaches another, and each router's LAN port has sent in its own VLAN alone. */
  async expectLansApart() {
    for (const { vlan, host, mac } of Object.values(this.lans)) {
      expect(await run('ip', ['neigh', 'show', '10.1.0.1'], { namespace: host })).toContain(mac);
      expect(this.switch.vlansOf(mac)).toEqual([vlan]);
      const others = LANS.filter((other) => other.host !== host);
      const results = await Promise.all(others.map(({ address }) => ping(host, address, 1, 2)));
      expect(results.map(({ received }) => received)).toEqual([0, 0]);
    }
  }

  /** Pings a LAN's router by its MAC with each of these stacks of tags, and gives those that it answers. */
  async answeredTags(vlan, stacks) {
    const { address, mac } = this.lans[vlan];
    const send = (tags) => {
      const packet = probePacket(++this.#probes, { source: address, destination: '10.1.0.1' });
      this.switch.send(tagged(frameTo(mac, packet), ...tags));
      const body = packet.subarray(-16);
      return () => this.switch.heard.some(({ frame }) => sourceOf(frame) === mac && frame.includes(body));
    };
    const answers = stacks.map(send);
    // The answer to a right one that is sent last shows that the others have had their turn.
    await expect.poll(send(vlan === 'none' ? [] : [vlan])).toBe(true);
    // A tag that stayed on an answer would take it into another customer's VLAN.
    expect(this.switch.vlansOf(mac)).toEqual([vlan]);
    return stacks.filter((_, index) => answers[index]());
  }

  async destroy() {
    this.switch.close();
    await super.destroy();
  }
}

export function newTrunkCloud(options) {
  return cleanUpAfterTest(new TrunkCloud({ physicalNetworks: { trunk: 'br-trunk' }, ...options })).start();
}

/** A ping that fills a frame of 1500 bytes, and may not be fragmented. */
export function pingFullSize(namespace, address) {
  return run('ping', ['-n', '-c', '1', '-W', '30', '-M', 'do', '-s', '1472', address], { namespace });
}
