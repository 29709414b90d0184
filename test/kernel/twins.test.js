// Twin gateways on a kernel with ESP, whose policies take packets whatever their routes are. CI has no time for them.
import { isDeepStrictEqual } from 'node:util';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { applyTable } from '../../dist/linux/nftables.js';
import { run, succeeds } from '../../dist/linux/run.js';
import { port } from '../../dist/model/network.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { TRANSIT } from '../boundary/addresses.js';
import { until } from '../engine/rig.js';
import { LAN, LAN_HOST } from '../engine/routed.js';
import { keepLan } from '../engine/transit.js';
import { installLibreswan } from '../support/libreswan.js';
import { TwinCloud } from '../support/twin-cloud.js';
import { transfer } from '../support/world.js';

const ENGINES = ['strongswan', 'libreswan'];
const ALL_SPOKES = '10.0.0.0/8';
const [PINGS, BYTES] = [40, 50_000];

describe('twin gateways with ESP in the kernel', () => {
  let cloud;
  /** Gateway n has a tunnel to spoke n, so it stays in the election when it has none to the far site. */
  let spokes;

  beforeAll(async () => {
    await installLibreswan();
    cloud = new TwinCloud({ config: `[culvert]\nengines = ${ENGINES}\nesp = kernel\n` });
    await cloud.start();
    spokes = [await cloud.addPeer(2), await cloud.addPeer(3)];
    for (const spoke of spokes) await keepLan(spoke, spoke.cidr);
  });
  afterEach(async ({ task }) => {
    if (task.result.state === 'fail') console.error(cloud.story(), cloud.far.log);
    await cloud.nbctl('--all', 'destroy', 'Static_MAC_Binding');
    await cloud.clear();
    for (const spoke of spokes) await hangUp(spoke);
  });
  afterAll(() => cloud.destroy());

  const hangUp = (peer) => peer.configure().then(() => peer.hangUp());
  const reaches = (from, to) => until(`${from} to reach ${to}`, async () => (await ping(from, to, 1, 1)).received);

  async function useEngine(engine) {
    const { api, site } = cloud;
    const [{ id: flavor_id }] = (await api.request('GET', `flavors?name=${engine}`)).flavors;
    await api.remove(vpnService, site.service.id);
    const service = await api.create(vpnService, { router_id: site.routerId, flavor_id, gateway_count: 2 });
    cloud.use({ ...site, service });
  }

  async function connectSpokes(extra_local_cidrs = []) {
    const { gateways } = await cloud.service();
    const connections = [];
    for (const [gateway_index, spoke] of spokes.entries()) {
      const children = [LAN[4], ...extra_local_cidrs].map((cidr) => [spoke.cidr, cidr]);
      await spoke.configure(cloud.farSide(spoke, { gateway: gateways[gateway_index].external_v4_ip, children }));
      connections.push(await cloud.connect(spoke, { connection: { gateway_index, extra_local_cidrs } }));
    }
    return connections;
  }

  /** Counts the pings that the gateway sends back out of the transit link, which is to the other. */
  async function countPassed(index) {
    const namespace = cloud.namespaceOn((await cloud.gatewayHosts())[index]);
    const rules = ['iifname "vr*" oifname "vr*" meta l4proto { icmp, icmpv6 } counter'];
    await applyTable(namespace, 'passed', { forward: { hook: 'type filter hook forward priority 300', rules } });
    return async () =>
      Number(/packets (\d+)/.exec(await run('nft', ['list', 'table', 'inet', 'passed'], { namespace }))[1]);
  }

  /**
   * Has the router go on sending to the gateway that is active now, and gives its index. A guest can stand still for
   * longer than the election waits.
   */
  async function pinActive() {
    const active = await cloud.paired();
    const [{ mac_address }] = await cloud.api.list(port, `name=vpn-ns-${cloud.site.routerId}${['', '-1'][active]}`);
    const links = await cloud.northbound('Logical_Router_Port', 'name', 'networks');
    const [name] = links.find((link) => link.includes('169.254.0.1/')).split(',');
    const columns = [`logical_port=${name}`, `mac="${mac_address}"`, 'override_dynamic_mac=true'];
    for (const { shared } of TRANSIT) await cloud.nbctl('create', 'Static_MAC_Binding', `ip="${shared}"`, ...columns);
    return active;
  }

  describe.each(ENGINES)('and %s', (engine) => {
    beforeAll(() => useEngine(engine));

    test.each([
      ['policy', 4],
      ['bgp', 4],
      ['policy', 6],
    ])('Twins: with %s over IPv%i, the better tunnel carries, and nothing is in clear', async (kind, family) => {
      const { far } = cloud;
      const to = far.hosts[family];
      const others = await connectSpokes();
      const connections = [];
      for (const index of [0, 1]) connections.push(await cloud.connectGateway(index, kind, { family }));
      await cloud.allActive([...others, ...connections]);
      const active = await pinActive();
      const standby = 1 - active;
      const passed = await countPassed(active);

      /** The edges that all of a burst of pings arrives at, and how many of them the active gateway passes on. */
      async function way() {
        const counters = () => Promise.all([passed(), ...far.edges.map((edge) => edge.received())]);
        const before = await counters();
        await succeeds('ping', ['-nq', `-c${PINGS}`, '-i0.01', '-W1', to], { namespace: 'host-a' });
        const [passedOn, ...arrived] = (await counters()).map((count, index) => count - before[index]);
        return { edges: arrived.flatMap((count, index) => (count >= PINGS ? index : [])), passedOn };
      }
      const takes = (edges, passedOn) =>
        until(`edges [${edges}] to carry`, way, (seen) => isDeepStrictEqual(seen, { edges, passedOn }));
      const shows = ({ id }, what, accept) => until(what, () => cloud.api.show(siteConnection, id), accept);

      // The replies come by the other gateway.
      await far.routeStatically(LAN[family], [far.edges[standby]]);
      const capture = await cloud.capture();
      await takes([active], 0);
      await reaches('host-a', to);

      // The active gateway has an SA for packets that it must pass on, and gets their replies.
      const { generation } = await cloud.update(connections[standby], { priority: 1 });
      await far.routeStatically(LAN[family], [far.edges[active]]);
      const isRenewed = (now) => now.observed_generation === generation && now.status === 'ACTIVE';
      await shows(connections[standby], 'the priority to take effect', isRenewed);
      await takes([standby], PINGS);
      expect(await transfer('host-a', far.namespace, to, BYTES)).toBe(BYTES);

      // It has no SA, and what its daemon has left in the kernel must not hold the packets back.
      await hangUp(far.edges[active]);
      await far.routeStatically(LAN[family], [far.edges[standby]]);
      await shows(connections[active], 'the tunnel to be down', ({ status }) => status === 'DOWN');
      await takes([standby], PINGS);
      await reaches(far.namespace, LAN_HOST[family]);

      await hangUp(far.edges[standby]);
      await takes([], 0);
      const { esp, clear } = await capture.stop();
      expect([esp >= 3 * PINGS, clear]).toEqual([true, []]);
    });

    test('Twins: spokes of different gateways reach each other and the LAN, and nothing is in clear', async () => {
      await cloud.allActive(await connectSpokes([ALL_SPOKES]));
      await cloud.paired();
      const capture = await cloud.capture();
      for (const { host } of spokes) await reaches('host-a', host);
      await reaches('host-2', spokes[1].host);
      expect(await transfer('host-3', 'host-2', spokes[0].host, BYTES)).toBe(BYTES);
      const { esp, clear } = await capture.stop();
      expect([esp > 0, clear]).toEqual([true, []]);
    });
  });
});
