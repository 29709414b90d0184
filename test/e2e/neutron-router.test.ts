// The agent beside neutron-l3-agent, on namespaces that are laid out as that lays them out. Each test goes on from the last.
// Takes about 15 s.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { LocalBus } from '../../dist/bus/local-bus.js';
import { startAgentRole } from '../../dist/cli/wiring/agent-role.js';
import { loadAgentConfig } from '../../dist/config/load.js';
import { ping, Topology } from '../../dist/lab/topology.js';
import { ip, listLinks } from '../../dist/linux/ip.js';
import { deleteNamespace, ensureNamespace, setForwarding } from '../../dist/linux/namespaces.js';
import { applyTable } from '../../dist/linux/nftables.js';
import { processesIn } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { createLog } from '../../dist/runtime/log.js';
import { waitFor } from '../../dist/runtime/wait.js';
import { start } from '../support/culvert.js';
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

/** With Neutron's rules: all that leaves gets a random port, and only marked packets reach the metadata proxy. */
async function buildGateway(namespace, inside) {
  await plug(namespace, inside, 'br-lan', '10.1.0.1/24');
  await setForwarding(namespace, true);
  const metadata = 'ip daddr 169.254.169.254 tcp dport 80';
  await applyTable(namespace, 'neutron', {
    marks: {
      hook: 'type filter hook prerouting priority -150',
      rules: [
        `${metadata} meta mark set meta mark & 0xffff0000 | 1`,
        'iifname "qg-1" meta mark set meta mark & 0xffff0000 | 2',
      ],
    },
    redirects: { hook: 'type nat hook prerouting priority -100', rules: [`${metadata} redirect to :9697`] },
    proxy: { hook: 'type filter hook input priority 0', rules: ['tcp dport 9697 meta mark & 0xffff != 1 drop'] },
    translate: {
      hook: 'type nat hook postrouting priority 100',
      rules: ['oifname "qg-1" snat ip to 198.51.100.2 fully-random'],
    },
  });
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

test("the gateway's IKE keeps its ports", async () => {
  expect(peer.log).toContain('received packet: from 198.51.100.2[500]');
  expect((await peer.children()).map(({ ike }) => ike['remote-port'])).toEqual([expect.stringMatching(/^4?500$/)]);
});

test('under peer CIDRs that cover them, the metadata proxy and SNAT work as before', async () => {
  const covering = {
    ...connection,
    id: randomUUID(),
    initiator: 'response-only',
    peer_cidrs: ['0.0.0.0/1', '169.0.0.0/8'],
  };
  const hint = async (connections) => {
    server.answer = () => [{ ...service, ipsec_site_connections: connections }];
    bus.cast('ipsec_agent.h', 'vpnservice_updated', { router: { id } });
    const firewall = () => run('nft', ['list', 'ruleset'], { namespace: qrouter });
    await expect.poll(async () => (await firewall()).includes('169.0.0.0')).toBe(connections.includes(covering));
  };
  await hint([connection, covering]);
  const node = (namespace, script) => start('ip', ['netns', 'exec', namespace, process.execPath, '-e', script]);
  const proxy = node(
    qrouter,
    "http.createServer((_, answer) => answer.end('metadata')).listen(9697, () => console.log('up'))",
  );
  onTestFinished(() => void proxy.child.kill());
  await proxy.says(/up/);
  const asked = await node('machine', "fetch('http://169.254.169.254').then((it) => it.text()).then(console.log)").done;
  expect(asked.stdout).toBe('metadata\n');
  expect((await ping('machine', '198.51.100.9', 1, 10)).received).toBe(1);
  await hint([connection]);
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

test('an HA backup runs no daemon and reports nothing, but has its firewall', async () => {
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
