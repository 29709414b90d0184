// Under l3, what passes between the host's bridge and Culvert's ports on it. This needs no 802.1Q in the kernel.
// Takes about 5 s.
import { expect, onTestFinished, test } from 'vitest';
import { TRUNK_GROUP } from '../../dist/agent/datapath/l3/tag-filter.js';
import { createNet, flat } from '../../dist/lab/provisioning.js';
import { Topology } from '../../dist/lab/topology.js';
import { ip, listLinks } from '../../dist/linux/ip.js';
import { kernelHasVlans } from '../../dist/linux/kernel.js';
import { run } from '../../dist/linux/run.js';
import { network, router } from '../../dist/model/network.js';
import { Wires } from '../boundary/wires.js';
import { Box } from '../support/culvert.js';
import { DOT1AD, tagged } from '../support/trunk-switch.js';

const TAGS = {
  untagged: [],
  priority: [0],
  'VLAN 7': [7],
  'VLAN 7 behind a priority tag': [0, 7],
  'service VLAN 7': [[DOT1AD, 7]],
};

async function newBox(topology) {
  await topology.addBridges(['br-host']);
  const box = await new Box({ bridges: { wan: 'br-host' } }).start();
  onTestFinished(async () => {
    await box.destroy();
    await topology.remove();
  });
  return box;
}

test("a flat network's link carries no VLAN's frames, and a trunk nothing else, in either direction", async () => {
  const topology = new Topology();
  const { admin } = await newBox(topology);
  const { id: network_id } = await createNet(admin, { 'router:external': true, ...flat('wan') }, ['198.51.100.0/24']);
  await admin.create(router, { external_gateway_info: { network_id } });
  const routerPort = async () => (await listLinks(undefined)).find((link) => /^tap/.test(link.name) && link.master);
  await expect.poll(routerPort).toBeDefined();
  const [{ group }] = JSON.parse(await run('ip', ['-json', 'link', 'show', (await routerPort()).name]));
  await expect.poll(() => run('nft', ['list', 'tables'])).toContain('bridge culvert_tags');

  // Each stands for what is behind a port of that group, where frames can be sent and seen.
  const groups = { flat: group, trunk: TRUNK_GROUP, machine: 0 };
  const bridges = { host: 'br-host', flat: 'br-flat', trunk: 'br-trunk', machine: 'br-machine' };
  await topology.addBridges(Object.values(bridges).slice(1));
  await ip(
    undefined,
    Object.entries(groups).flatMap(([name, number]) => [
      ['link', 'add', name, 'group', number, 'master', 'br-host', 'up', 'type', 'veth', 'peer', 'name', `${name}-in`],
      ['link', 'set', `${name}-in`, 'master', bridges[name], 'up'],
    ]),
  );
  const seen = [];
  const wires = await new Wires().open(topology, bridges, (to, frame) => {
    const [, from, kind] = /<(\w+):([\w ]+)>/.exec(frame.toString('latin1')) ?? [];
    if (from) seen.push({ from, to, kind });
  });
  onTestFinished(() => wires.close());
  const broadcast = (text) => Buffer.concat([Buffer.from('ffffffffffff02000000777788b5', 'hex'), Buffer.from(text)]);
  const passed = () => {
    const kinds = (from, to) =>
      Object.keys(TAGS).filter((kind) =>
        seen.some((each) => each.from === from && each.to === to && each.kind === kind),
      );
    return Object.fromEntries(Object.keys(groups).map((name) => [name, [kinds('host', name), kinds(name, 'host')]]));
  };
  const sendAll = () => {
    for (const from of Object.keys(bridges))
      for (const [kind, tags] of Object.entries(TAGS))
        wires.send(from, tagged(broadcast(`<${from}:${kind}>`), ...tags));
  };
  const bothWays = (...kinds) => [kinds, kinds];
  const expected = {
    flat: bothWays('untagged', 'priority'),
    trunk: bothWays('VLAN 7'),
    machine: bothWays(...Object.keys(TAGS)),
  };
  // The machine's frames are sent last, so when all of those are there, so is whatever else was let through.
  const round = () => {
    sendAll();
    return passed();
  };
  await expect.poll(round).toEqual(expected);
});

test('the agent, the API and doctor all say whether the kernel has 802.1Q', async () => {
  const box = await newBox(new Topology());
  const has = await kernelHasVlans();
  const created = box.admin.create(network, {
    ...flat('wan'),
    'provider:network_type': 'vlan',
    'provider:segmentation_id': 7,
  });
  expect(await created.then(({ status }) => status).catch(({ message }) => message)).toContain(
    has ? 'ACTIVE' : 'its kernel lacks 802.1Q',
  );
  expect((await box.command('doctor')).stdout).toMatch(has ? /^ok .*has 802\.1Q/m : /^warn .*lacks 802\.1Q/m);
});
