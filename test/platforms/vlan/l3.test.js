// VLAN networks under l3, on a kernel with 802.1Q. One lab serves all steps, as the kernel may be an emulated one.
import { expect, test } from 'vitest';
import { deleteEverything } from '../../../dist/lab/provisioning.js';
import { ip, listLinks } from '../../../dist/linux/ip.js';
import { run } from '../../../dist/linux/run.js';
import { DOT1AD } from '../../support/trunk-switch.js';
import { prove, reaches } from '../../support/tunnels.js';
import { newTrunkCloud, pingFullSize } from './trunk-cloud.js';

test('three customers on one trunk: a tunnel, isolation, a move, a VLAN-aware bridge and an HA failover', async () => {
  const started = performance.now();
  const step = (what) => console.log(`${Math.round((performance.now() - started) / 1000)} s: ${what}`);
  const cloud = await newTrunkCloud({ provider: 'l3' });
  const { api, lab } = cloud;
  await cloud.addCustomers({ ha: true });
  const peer = await cloud.addPeer(2);
  await cloud.tunnelTo(peer);
  await reaches('host-a', peer.host).toBe(1);
  await prove(cloud, peer);
  await pingFullSize('host-a', '10.1.0.1');
  step('an HA router carries a tunnel from a VLAN LAN over a VLAN uplink');

  const holdersOf = async ({ routerId }) => {
    const held = async ({ machine }) => {
      const namespace = machine.labNameOf(`qrouter-${routerId}`);
      return namespace && (await listLinks(namespace)).some(({ addresses }) => addresses.includes('10.1.0.1/24'));
    };
    const holds = await Promise.all(lab.hosts.map(held));
    return lab.hosts.filter((_, index) => holds[index]);
  };
  // The HA router has another MAC on its second host.
  const [{ lladdr }] = JSON.parse(await run('ip', ['-json', 'neigh', 'show', '10.1.0.1'], { namespace: 'host-a' }));
  cloud.lans[20].mac = lladdr;
  await cloud.expectLansApart();
  expect(await cloud.answeredTags(20, [[], [20], [30], [0, 20], [30, 20], [[DOT1AD, 20]]])).toEqual([[20]]);
  expect(await cloud.answeredTags('none', [[], [0], [20], [0, 20]])).toEqual([[], [0]]);
  step('the LANs are apart');

  const other = cloud.lans[30];
  const [former] = await holdersOf(other);
  const next = lab.hosts.find((host) => host !== former);
  const [from, to] = await Promise.all([former, next].map((host) => cloud.agentOn(host)));
  await former.agent.kill();
  await api.request('POST', `agents/${to.id}/vpn-routers`, { router_id: other.routerId, from_agent_id: from.id });
  await expect.poll(() => next.agent.said).toMatch(/still answers/);
  expect(await holdersOf(other)).toEqual([former]);
  await former.agent.start();
  await expect.poll(() => holdersOf(other)).toEqual([next]);
  await reaches('host-b', '198.51.100.1').toBe(1);
  step('a moved router waits for its former host');

  for (const { name } of lab.hosts) {
    await run('bridge', ['vlan', 'add', 'dev', 'eth1', 'vid', '10-30'], { namespace: name });
    await ip(name, [['link', 'set', 'br-trunk', 'type', 'bridge', 'vlan_filtering', 1]]);
  }
  for (const { host } of Object.values(cloud.lans)) await reaches(host, '198.51.100.1').toBe(1);
  step('the bridges filter VLANs');

  const [primary] = await holdersOf(cloud.site);
  await ip(undefined, [['link', 'set', primary.machine.cable(1), 'down']]);
  await expect.poll(() => holdersOf(cloud.site)).toEqual(lab.hosts.filter((host) => host !== primary));
  await reaches('host-a', peer.host).toBe(1);
  await prove(cloud, peer);
  step("the backup takes over when the primary's trunk is pulled");

  await deleteEverything(api);
  await expect.poll(() => lab.hosts.flatMap(({ machine }) => machine.namespaces())).toEqual([]);
  for (const { name } of lab.hosts)
    expect((await listLinks(name)).filter((link) => /^ta[phv]/.test(link.name))).toEqual([]);
  step('nothing is left');
});
