// What is particular to devices that are xfrm interfaces. The agent makes them, and the daemon must only use them.
import { beforeAll, expect } from 'vitest';
import { compareVersions } from '../../dist/agent/ike/versions.js';
import { terminate } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { describeOnly, test } from '../engine/cases.js';
import { PROVEN } from '../engine/interop.js';
import { until } from '../engine/rig.js';
import { LAN, routeTo } from '../engine/routed.js';

async function interfacesOf({ namespace }) {
  const links = JSON.parse(await run('ip', ['-json', 'link', 'show', 'type', 'xfrm'], { namespace }));
  return links
    .filter(({ ifname }) => ifname)
    .map(({ ifindex, ifname, group, mtu }) => ({ ifindex, ifname, group, mtu }));
}

/** Waits until the far end has an SA that it did not have `before`. */
function renewed(peer, before) {
  const isNew = ({ spis }) => !before.some((child) => child.spis.includes(spis[0]));
  return until('a new SA', async () => (await peer.negotiated()).some(isNew));
}

/** Two route-based tunnels with the same selectors, each to a site of its own. */
async function twoTunnels(rig, desired, far) {
  const sites = [await rig.routedSite(), await rig.routedSite(110)];
  const tunnels = [];
  for (const site of sites) {
    const [edge] = site.edges;
    const connection = await rig.active(await routeTo(rig, edge, { ...desired, far }));
    await site.routeStatically(LAN[4], [edge]);
    tunnels.push({ site, edge, connection });
  }
  for (const { host } of sites) await rig.reaches('host-a', host);
  return tunnels;
}

export function interfaceSuite(rig, engine) {
  describeOnly(`${engine} and xfrm interfaces`, undefined, () => {
    beforeAll(() => rig.useEngine(engine));

    test('Interfaces: one outlives a change of its connection, and the end of its daemon', async () => {
      const peer = await rig.peer();
      const connection = await rig.tunnel(peer, { connection: { priority: 1 } });
      const before = await interfacesOf(rig);
      expect(before).toMatchObject([{ mtu: 1379 }]);
      const events = [
        () => rig.changePolicies(connection, { ipsec: { lifetime: { value: 7200 } } }),
        () => terminate(rig.daemonPid(), 30_000),
        () => terminate(rig.daemonPid(), 0),
      ];
      for (const event of events) {
        const children = await peer.negotiated();
        await event();
        await renewed(peer, children);
        await rig.reaches('host-a', peer.host);
        expect(await interfacesOf(rig)).toEqual(before);
      }
    });

    test.each([1, 2])('Interfaces: with IKEv%i, equal selectors are rekeyed and closed apart', async (version) => {
      const [first, second] = await twoTunnels(rig, { ike: { ike_version: `v${version}` } }, { version });
      const untouched = await second.edge.negotiated();
      for (const event of [() => first.edge.rekey(), () => first.edge.hangUp()]) {
        const children = await first.edge.negotiated();
        await event();
        await renewed(first.edge, children);
        for (const { site } of [first, second]) await rig.reaches('host-a', site.host);
      }
      await rig.remove(first.connection);
      await expect.poll(() => interfacesOf(rig)).toHaveLength(1);
      await rig.reaches('host-a', second.site.host);
      expect((await second.edge.negotiated()).map(({ spis }) => spis)).toEqual(untouched.map(({ spis }) => spis));
    });

    test("Interfaces: lost policies are noticed beside another device's equal ones", async () => {
      const tunnels = await twoTunnels(rig);
      const { namespace } = rig;
      const [, id] = /if_id (\w+)/.exec(await run('ip', ['xfrm', 'policy', 'list', 'dir', 'out'], { namespace }));
      const children = await tunnels[0].edge.negotiated();
      await run('ip', `xfrm policy delete src 0.0.0.0/0 dst 0.0.0.0/0 dir out if_id ${id}`.split(' '), { namespace });
      // Diagnostics look at new SAs as the periodic check does, without its wait.
      await rig.world.diagnose(tunnels[0].connection);
      await renewed(tunnels[0].edge, children);
      for (const { site } of tunnels) await rig.reaches('host-a', site.host);
      expect(await interfacesOf(rig)).toHaveLength(2);
    });

    test('Interfaces: the last of 60 carries its tunnel', async () => {
      const waiting = { priority: 1, initiator: 'response-only' };
      for (let n = 150; n < 209; n++)
        await rig.connect({ address: `203.0.113.${n}`, cidr: `10.${n}.0.0/24` }, { connection: waiting });
      const peer = await rig.peer();
      await rig.tunnel(peer, { connection: { priority: 1 } });
      expect([await rig.traffic(peer), (await interfacesOf(rig)).length]).toEqual([PROVEN, 60]);
    });

    test('Interfaces: AH passes by one, or is refused by name where the daemon cannot do that', async () => {
      const peer = await rig.peer();
      const desired = { ipsec: { transform_protocol: 'ah' }, connection: { priority: 1 } };
      if (engine === 'libreswan' && compareVersions(rig.offer.version, '5.2') < 0) {
        const refused = await rig.down(await rig.connect(peer, desired), 'unsupported_on_host');
        return expect(refused.status_detail).toMatch(/transform_protocol ah/);
      }
      await rig.tunnel(peer, desired);
      await rig.reaches('host-a', peer.host);
      expect(await peer.negotiated()).toMatchObject([{ protocol: expect.stringMatching(/^ah$/i) }]);
    });
  });
}
