// The rest of what a connection's fields promise.
import { expect, onTestFinished } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { applyTable, deleteTable } from '../../dist/linux/nftables.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { transfer } from '../support/world.js';
import { test } from './cases.js';
import { PROVEN } from './interop.js';

/** Makes the Internet drop what the rules match, until the function that it gives is called. */
export async function filterInternet(...rules) {
  await applyTable('internet', 'fault', { forward: { hook: 'type filter hook forward priority 0', rules } });
  const mend = () => deleteTable('internet', 'fault');
  onTestFinished(mend);
  return mend;
}

export function fieldTests(rig) {
  test.each(['v2', 'v1'])(
    'Fields: with IKE%s each DPD action comes up, and all but "disabled" notice a cut',
    async (ike_version) => {
      const actions = rig.brief ? ['disabled', 'hold'] : ['disabled', 'hold', 'clear', 'restart', 'restart-by-peer'];
      const tunnels = [];
      for (const action of actions) {
        const peer = await rig.peer();
        const dpd = { action, interval: 2, timeout: 6 };
        tunnels.push({ peer, connection: await rig.tunnel(peer, { ike: { ike_version }, connection: { dpd } }) });
      }
      const [unprobed, ...probed] = tunnels;
      const mend = await filterInternet(`ip saddr { ${tunnels.map(({ peer }) => peer.address)} } drop`);
      for (const { connection } of probed) await rig.down(connection, 'peer_unreachable');
      expect(await rig.api.show(siteConnection, unprobed.connection.id)).toMatchObject({ status: 'ACTIVE' });
      await mend();
      for (const { peer, connection } of probed) {
        await rig.active(connection);
        await rig.reaches('host-a', peer.host);
      }
    },
  );

  test('Fields: legacy mode works like endpoint groups', async () => {
    const peer = await rig.peer();
    const { api, world } = rig;
    const { router_id, flavor_id } = world.site.service;
    const service = await api.create(vpnService, { router_id, flavor_id, subnet_id: world.subnets.b });
    await peer.configure(rig.farSide(peer, {}, { children: [[peer.cidr, '10.1.1.0/24']] }));
    const legacy = {
      vpnservice_id: service.id,
      local_ep_group_id: null,
      peer_ep_group_id: null,
      peer_cidrs: [peer.cidr],
    };
    const connection = await rig.active(await rig.connect(peer, { connection: legacy }));
    expect(await rig.traffic(peer, { from: 'host-b' })).toEqual(PROVEN);
    await rig.remove(connection);
    await api.remove(vpnService, service.id);
  });

  test.each(['v2', 'v1'])(
    'Fields: with IKE%s, a peer behind NAT is known by its private address',
    async (ike_version) => {
      // A new one: an earlier test's last packet could start a flow that escapes the translation.
      const peer = await rig.newPeer();
      const [ownAddress, { namespace, address }] = [`10.${peer.n}.1.1`, peer];
      // The daemon is given an inner address of its gateway, which the gateway's own firewall translates.
      await applyTable(namespace, 'nat', {
        in: { hook: 'type nat hook prerouting priority -100', rules: [`ip daddr ${address} dnat ip to ${ownAddress}`] },
        out: {
          hook: 'type nat hook postrouting priority 100',
          rules: [`ip saddr ${ownAddress} oifname "eth0" snat ip to ${address}`],
        },
      });
      peer.ownAddress = ownAddress;
      await rig.tunnel(peer, { ike: { ike_version }, connection: { peer_id: ownAddress } });
      expect(await rig.traffic(peer)).toEqual(PROVEN);
      expect(peer.log).toMatch(/local host is behind NAT/);
    },
  );

  test.each([
    [6, 4],
    [4, 6],
    [6, 6],
  ])('Fields: IPv%i in IPv%i', async (inner, outer) => {
    const peer = await rig.peer();
    const { gateway, gateway6, subnets } = rig.world;
    const [near, far] = inner === 6 ? ['fd00:1::/64', `fd00:${peer.n}::/64`] : ['10.1.0.0/24', peer.cidr];
    const desired = {
      subnetIds: [inner === 6 ? subnets.a6 : subnets.a],
      peerCidrs: [far],
      peerAddress: outer === 6 ? peer.address6 : peer.address,
    };
    await rig.tunnel(peer, desired, { gateway: outer === 6 ? gateway6 : gateway, children: [[far, near]] });
    expect(await rig.traffic(peer, { to: inner === 6 ? `fd00:${peer.n}::10` : peer.host })).toEqual(PROVEN);
  });

  if (rig.provider === 'l3') {
    test("tunnel traffic is exempt from anyone's NAT rule, with no -m policy rule before it", async () => {
      const peer = await rig.peer();
      await rig.tunnel(peer);
      // As Neutron's L3 agent would write it, but for every interface and ahead of our own.
      const rules = [`ip saddr 10.1.0.0/24 snat ip to ${rig.world.gateway}`];
      await applyTable(rig.namespace, 'foreign', {
        translate: { hook: 'type nat hook postrouting priority 50', rules },
      });
      onTestFinished(() => deleteTable(rig.namespace, 'foreign'));
      expect(await rig.traffic(peer)).toEqual(PROVEN);
    });
  }
}

/** TCP fills the router's queues until they drop packets, a neighbour's too, so it runs alone. */
export function bulkTest(rig) {
  test('Fields: with mtu 1400, TCP gets through a path that drops larger packets, fragments and ICMP', async () => {
    const peer = await rig.peer();
    await rig.tunnel(peer, { connection: { mtu: 1400 } });
    await rig.reaches('host-a', peer.host);
    await filterInternet('meta length > 1400 drop', 'ip frag-off & 0x3fff != 0 drop', 'meta l4proto icmp drop');
    const bytes = rig.brief ? 1_000_000 : 10_000_000;
    expect(await transfer('host-a', `host-${peer.n}`, peer.host, bytes)).toBe(bytes);
    expect(await transfer(`host-${peer.n}`, 'host-a', '10.1.0.10', bytes)).toBe(bytes);
  });
}

/** It swallows the subnets of every other connection, so it runs alone. */
export function everythingTest(rig) {
  test('Fields: with the peer CIDR 0.0.0.0/0, IKE and local traffic survive and the rest is tunnelled', async () => {
    const peer = await rig.peer();
    const { a, b } = rig.world.subnets;
    const children = ['10.1.0.0/24', '10.1.1.0/24'].map((near) => ['0.0.0.0/0', near]);
    await rig.tunnel(peer, { subnetIds: [a, b], peerCidrs: ['0.0.0.0/0'] }, { children });
    expect(await rig.traffic(peer, { from: 'host-b', to: `10.${peer.n}.1.10` })).toEqual(PROVEN);
    await rig.reaches('host-a', '10.1.1.10');
    const capture = await rig.world.capture();
    expect([await ping('host-a', '10.1.1.10', 3, 20), await ping('host-a', '10.1.0.1', 3, 20)]).toEqual([
      { sent: 3, received: 3 },
      { sent: 3, received: 3 },
    ]);
    expect(await capture.stop()).toMatchObject({ esp: 0, clear: [] });
  });
}
