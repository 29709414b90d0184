// The agent beside neutron-l3-agent, on namespaces that are laid out as that lays them out. Each test goes on from the last.
// Takes about 15 s.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startAgentRole } from '../../dist/cli/agent-role.js';
import { loadAgentConfig } from '../../dist/config/load.js';
import { LocalBus } from '../../dist/contract/local-bus.js';
import { ping, Topology } from '../../dist/lab/topology.js';
import { ip, listLinks } from '../../dist/linux/ip.js';
import { deleteNamespace, ensureNamespace, setForwarding } from '../../dist/linux/namespaces.js';
import { applyTable } from '../../dist/linux/nftables.js';
import { processesIn } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { createLog } from '../../dist/runtime/log.js';
import { waitFor } from '../../dist/runtime/wait.js';
import { HAS_ESP, Peer } from '../support/peer.js';
import { serveAsStock, stockService } from '../support/stock-server.js';

const [id, stateDir, log] = [randomUUID(), mkdtempSync(join(tmpdir(), 'culvert-test-')), createLog('silent')];
const [qrouter, snat] = [`qrouter-${id}`, `snat-${id}`];
const [topology, bus, service] = [new Topology(), new LocalBus(log), stockService(id)];
const [connection] = service.ipsec_site_connections;
const server = serveAsStock(bus, () => []);
const peer = new Peer('peer', '198.51.100.9');
let agent: Awaited<ReturnType<typeof startAgentRole>>;

const daemonsIn = (namespace) => processesIn(namespace, ['charon']);
const tablesIn = async (namespace) => (await run('nft', ['list', 'tables'], { namespace })).match(/\w+$/gm) ?? [];
const flows = () => expect.poll(async () => (await ping('machine', '10.2.0.1', 1, 0.2)).received).toBe(1);
const external = (verb) => ip(snat, [['address', verb, '198.51.100.2/24', 'dev', 'qg-1']]);

async function plug(namespace, name, bridge, address) {
  const outer = `tap${randomUUID().slice(0, 8)}`;
  await ensureNamespace(namespace);
  await ip(undefined, [
    ['link', 'add', outer, 'master', bridge, 'up', 'type', 'veth', 'peer', name, 'netns', namespace],
  ]);
  await ip(namespace, [
    ['address', 'add', address, 'dev', name],
    ['link', 'set', name, 'up'],
  ]);
}

/** With a rule that translates all that it forwards. */
async function buildGateway(namespace, inside) {
  await plug(namespace, inside, 'br-lan', '10.1.0.1/24');
  await setForwarding(namespace, true);
  const rules = ['ip saddr 10.1.0.0/24 snat ip to 198.51.100.2'];
  await applyTable(namespace, 'neutron', { translate: { hook: 'type nat hook postrouting priority 100', rules } });
  await plug(namespace, 'qg-1', 'br-wan', '198.51.100.2/24');
  await ip(namespace, [['route', 'add', 'default', 'via', '198.51.100.9']]);
}

beforeAll(async () => {
  await topology.addBridges(['br-wan', 'br-lan', 'br-far', 'br-ha']);
  await topology.addHost('machine', [{ bridge: 'br-lan', addresses: ['10.1.0.10/24'] }], ['10.1.0.1']);
  await topology.addRouter('peer', [
    { bridge: 'br-wan', addresses: ['198.51.100.9/24'] },
    { bridge: 'br-far', addresses: ['10.2.0.1/24'] },
  ]);
  const rules = ['iifname "eth0" ip daddr 10.2.0.0/24 meta ipsec missing drop'];
  await applyTable('peer', 'tunnels_only', { arriving: { hook: 'type filter hook input priority 0', rules } });
  await peer.start();
  await peer.configure({ gateway: '198.51.100.2', psk: connection.psk, children: [['10.2.0.0/24', '10.1.0.0/24']] });
  // With these timers, only events can move the agent.
  const config = { ...loadAgentConfig({ stockServer: true, stateDir, host: 'h' }), statusCheckIntervalMs: 3_600_000 };
  const local = { engines: ['strongswan'], stockFolder: join(stateDir, 'ipsec') };
  agent = await startAgentRole({ ...config, ...local }, HAS_ESP ? 'kernel' : 'userspace', bus, log, true);
  await waitFor('the agent', () => agent.ready, { timeoutMs: 60_000 });
});

afterAll(async () => {
  await agent.handBack();
  await peer.destroy();
  rmSync(stateDir, { recursive: true });
});

test('a router that arrives without a hint gets its tunnel, past the NAT', async () => {
  server.answer = () => [service];
  await buildGateway(qrouter, 'qr-1');
  await flows();
  await expect
    .poll(() => server.reports.at(-1).status[0].ipsec_site_connections)
    .toEqual({ [connection.id]: { status: 'ACTIVE', updated_pending_status: true } });
});

test('when the router becomes distributed, the daemon follows its address to the snat namespace', async () => {
  await ip(qrouter, [
    ['link', 'delete', 'qg-1'],
    ['address', 'flush', 'dev', 'qr-1'],
  ]);
  await expect.poll(() => daemonsIn(qrouter)).toEqual([]);
  expect(await tablesIn(qrouter)).toContain('culvert_vpn');
  await buildGateway(snat, 'sg-1');
  await expect.poll(() => tablesIn(qrouter)).toEqual(['neutron']);
  await ip('machine', [['neigh', 'flush', 'dev', 'eth0']]);
  await flows();
  expect([await daemonsIn(qrouter), await daemonsIn(snat)]).toEqual([[], [expect.any(Number)]]);
});

test('a namespace that is made anew gets a new daemon', async () => {
  const before = await daemonsIn(snat);
  await ip(
    snat,
    ['qg-1', 'sg-1'].map((name) => ['link', 'delete', name]),
  );
  await deleteNamespace(snat);
  await buildGateway(snat, 'sg-1');
  for (const namespace of ['machine', 'peer']) await ip(namespace, [['neigh', 'flush', 'dev', 'eth0']]);
  await flows();
  expect(await daemonsIn(snat)).not.toEqual(before);
});

test('an HA backup runs no daemon and reports nothing, but is guarded', async () => {
  await plug(snat, 'ha-1', 'br-ha', '169.254.192.1/18');
  const earlier = server.reports.length;
  await external('delete');
  await expect.poll(() => daemonsIn(snat)).toEqual([]);
  expect(await tablesIn(snat)).toContain('culvert_vpn');
  await external('add');
  await flows();
  expect(server.reports.slice(earlier).map(({ status }) => status[0].status)).not.toContain('DOWN');
});

test('when the last connection goes, so does all that the agent made, and nothing else', async () => {
  server.answer = () => [];
  bus.cast('ipsec_agent.h', 'vpnservice_updated', { router: { id } });
  await expect.poll(() => tablesIn(snat)).toEqual(['neutron']);
  await expect.poll(() => processesIn(snat, ['charon', 'ip'])).toEqual([]);
  expect((await listLinks(snat)).map(({ name }) => name)).toEqual(['lo', 'sg-1', 'qg-1', 'ha-1']);
});
