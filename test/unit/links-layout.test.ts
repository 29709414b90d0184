// What the links stages report about a namespace that is already there. Nothing here touches the host.
import { expect, onTestFinished, test, vi } from 'vitest';

const host = { links: [] };

const FAKES = {
  '../../dist/linux/ip.js': { listLinks: async () => host.links },
  '../../dist/linux/ip-monitor.js': { monitorLinks: () => ({ running: true, stop() {} }) },
  '../../dist/linux/namespaces.js': {
    NO_DUPLICATE_DETECTION: {},
    namespaceInode: (name) => (name.startsWith('qrouter-') ? 1 : undefined),
  },
  '../../dist/agent/datapath/ovn/switch.js': {
    LocalSwitch: class {
      watch = () => () => undefined;
      ready = async () => undefined;
      setPorts = async () => undefined;
    },
  },
};

// The unit tests share their modules, so the fakes are in place only for these two imports.
vi.resetModules();
for (const [path, fake] of Object.entries(FAKES)) vi.doMock(path, () => fake);
const { neutronL3Datapath } = await import('../../dist/agent/datapath/neutron-l3/datapath.js');
const { ovnDatapath } = await import('../../dist/agent/datapath/ovn/datapath.js');
for (const path of Object.keys(FAKES)) vi.doUnmock(path);
vi.resetModules();

function stageOf(datapath) {
  const stage = datapath.linksStage({ routerId: 'router', onEvent: () => undefined });
  onTestFinished(() => stage.detach());
  return stage;
}

const link = (name, ...addresses) => ({ name, up: true, addresses });
const tunnels = [{ local: { external_v4_ip: '198.51.100.2', external_v6_ip: null } }];

test('an ovn gateway that is not rebuilt keeps its layout object', async () => {
  const stage = stageOf(ovnDatapath());
  const spec = { routing: { ports: [], routes: [] } };
  await stage.adopt(spec);
  const first = await stage.set(spec, { verify: false });
  const second = await stage.set(spec, { verify: false });
  expect(second.rebuilt).toBe(false);
  expect(second.layout).toBe(first.layout);
});

test("Neutron's router keeps its layout object until its links change", async () => {
  const stage = stageOf(neutronL3Datapath('kernel'));
  const set = (verify) => stage.set({ tunnels, unsupported: [] }, { verify });
  host.links = [link('qg-1', '198.51.100.2/24')];
  const { layout } = await set(true);
  const again = await set(false);
  expect(again.rebuilt).toBe(false);
  expect(again.layout).toBe(layout);
  host.links = [...host.links, link('qr-1', '10.1.0.1/24')];
  expect((await set(true)).layout.attached).toEqual(['10.1.0.0/24']);
});

test("Neutron's HA router has a primary to report its tunnels, even if none of them is understood", async () => {
  const stage = stageOf(neutronL3Datapath('kernel'));
  const stateWith = async (...addresses) => {
    host.links = [link('ha-1', '169.254.192.1/18'), link('qg-1', ...addresses)];
    return (await stage.set({ tunnels: [], unsupported: [{ id: 'tunnel' }] }, { verify: true })).election.state;
  };
  expect(await stateWith()).toBe('backup');
  expect(await stateWith('198.51.100.2/24')).toBe('primary');
});
