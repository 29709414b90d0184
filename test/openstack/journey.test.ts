// docs/migration.md, there and back, under a ping through each of two tunnels. Each test goes on from the last.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { network, port, router } from '../../dist/model/network.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { waitFor } from '../../dist/runtime/wait.js';
import { PATIENT, PSK, Stock } from './support/stock.js';
import { handBack, pingAcross, spisOf, startAgent } from './support/swap.js';

const HOSTS = [1, 2];
const ODD_KEY = 'pä"ss 密钥 w#rd';
/** Neutron keeps its own port here, so the two are joined on another. */
const JOINED = 'http://192.0.2.1:9797';
const VPN_TABLES = `ikepolicies, ipsecpolicies, vpnservices, ipsec_site_connections, ipsecpeercidrs, vpn_endpoint_groups,
  vpn_endpoints, vpn_ext_gws, routervpnagentbindings`;

let stock: Stock;
let withPlugin: string;
let serverFlags: string[];
let server: Awaited<ReturnType<Stock['spawn']>>;
let original: Awaited<ReturnType<typeof inventory>>;
const agents = new Map();
const tunnels = [];
const figures = [];

const sql = (text) => stock.run('ctl', 'mariadb', `--socket=${stock.dir}/ctl/mysql.sock`, 'neutron', '-Ne', text);
const etc = (name) => join(stock.dir, 'etc', name);
const allSpis = () => Promise.all(tunnels.map(({ peer }) => spisOf(peer)));
const importing = (...flags) =>
  stock.culvert('ctl', 'import', ...serverFlags, '--from-config', etc('reader.conf'), ...flags);

/** Does a step, waits for traffic, and notes the longest gap of any tunnel. */
async function measure(what, step) {
  const [since, marks] = [Date.now(), tunnels.map(({ stream }) => stream.replies.length - 1)];
  await step();
  const took = Date.now() - since;
  await Promise.all(tunnels.map(({ stream }) => stream.flows(40, PATIENT.timeoutMs)));
  const gap = Math.max(...tunnels.map(({ stream }) => stream.longestGap(since).ms));
  const lost = tunnels.map(({ stream }, index) => stream.lostSince(marks[index]));
  figures.push(
    `${what}: gap ${(gap / 1000).toFixed(2)} s, lost ${lost.join(' + ')}, took ${(took / 1000).toFixed(1)} s`,
  );
  console.log(figures.at(-1));
}

/** Such a step must leave every SA as it is. */
async function measureUntouched(what, step) {
  const before = await allSpis();
  await measure(what, step);
  expect.soft(await allSpis()).toEqual(before);
}

/** All that must stay the same, as an admin sees it at `url`. */
async function inventory(url = stock.env.NEUTRON_URL) {
  const api = stock.client('admin', url);
  const list = async (resource) => (await api.list(resource)).sort((a, b) => a.id.localeCompare(b.id));
  const objects = {};
  for (const resource of [ikePolicy, ipsecPolicy, endpointGroup, vpnService, siteConnection]) {
    objects[resource.plural] = (await list(resource)).map(({ status, ...settings }) => settings);
  }
  const hosts = [];
  for (const { site } of tunnels) {
    const answer = await api.request('GET', `routers/${site.routerId}/vpn-agents`);
    hosts.push(answer.agents.map(({ id, host }) => ({ id, host })));
  }
  return {
    ...objects,
    hosts,
    networks: (await list(network)).map(({ id }) => id),
    routes: (await list(router)).map(({ routes }) => routes),
    ports: (await list(port))
      .filter(({ device_owner }) => device_owner.startsWith('network:vpn'))
      .map((each) => [each.id, each.mac_address, each.fixed_ips, each['binding:host_id']]),
  };
}

async function allActive(url) {
  for (const { connection } of tunnels) await stock.becomes(stock.client('member', url), connection, 'ACTIVE');
}

async function restartNeutron(config, meanwhile) {
  await stock.stop('neutron');
  await meanwhile();
  stock.write('neutron.conf', config);
  await stock.start('neutron');
}

beforeAll(async () => {
  stock = await Stock.up([], { fresh: true });
  const [site, peer] = [await stock.addSite(1), await stock.addPeer(1)];
  tunnels.push({ site, peer, connection: await stock.connect(site, peer) });

  // The other is as Heat makes them, and has identities that the stock server turns into names.
  const [old, far] = [await stock.addSite(2, { node: 'host2' }), await stock.addPeer(2)];
  await old.api.remove(vpnService, old.service.id);
  old.service = await old.api.create(vpnService, { router_id: old.routerId, subnet_id: old.subnetIds[0] });
  old.gateway = old.service.external_v4_ip;
  const ends = { local_ep_group_id: undefined, peer_ep_group_id: undefined, peer_cidrs: [far.cidr] };
  const connection = await stock.connect(
    old,
    far,
    { psk: ODD_KEY, connection: { ...ends, peer_id: 'far.example', local_id: old.gateway } },
    { psk: ODD_KEY, id: 'far.example', remoteId: `@${old.gateway}` },
  );
  tunnels.push({ site: old, peer: far, connection });
  for (const tunnel of tunnels) tunnel.stream = await pingAcross(tunnel.site, tunnel.peer);
  original = await inventory();

  withPlugin = readFileSync(etc('neutron.conf'), 'utf8');
  await sql("create database culvert; create user reader identified by 'r'; grant select on neutron.* to reader");
  stock.write('reader.conf', withPlugin.replace(/(?<=pymysql:\/\/)[^@]+/, 'reader:r'));
  const config = `[DEFAULT]
auth_strategy = keystone
transport_url = ${stock.env.TRANSPORT_URL}
state_path = ${stock.dir}/ctl/culvert
bind_port = 9697
[database]
connection = ${stock.env.DATABASE_URL.replace(/neutron$/, 'culvert')}
[ovn]
ovn_sb_connection = ${stock.env.OVN_SB_DB}
[culvert]
provider = ovn
network_core = neutron
neutron_url = ${stock.env.NEUTRON_URL}
${/^\[keystone_authtoken\][^[]*/m.exec(withPlugin)[0]}`;
  serverFlags = ['--config-file', stock.write('culvert-server.conf', config)];
}, 1_200_000);

afterAll(async () => {
  console.log(`A ping every 50 ms through each tunnel:\n${figures.join('\n')}`);
  for (const { stream } of tunnels) stream?.stop();
  await stock?.down();
});

test('step 1: the agents are swapped, one host after the other', async () => {
  expect(original.hosts.map(([{ host }]) => host).sort()).toEqual(['vpn-host-1', 'vpn-host-2']);
  await measure('Agents swapped', async () => {
    for (const n of HOSTS) {
      await stock.stop(`agent${n}`);
      agents.set(n, await startAgent(stock, n));
      await agents.get(n).says(/The connection is ACTIVE/);
    }
  });
  await allActive();
  expect(await inventory()).toEqual(original);
});

test('step 2: the data is imported with an account that can only read', async () => {
  await measureUntouched('Data imported', async () => {
    const dry = await importing('--dry-run');
    expect(dry).toMatchObject({ status: 0, stdout: expect.stringContaining('gains the @') });
    expect(await sql('show tables from culvert')).toBe('');
    const { status, stdout, stderr } = await importing();
    console.log(stdout);
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    expect(stdout).toMatch(/^connection +2( +0){5}$/m);
    for (const key of [PSK, ODD_KEY]) expect(stdout).not.toContain(key);
  });
});

test('step 2: the server is swapped, with the last change that Neutron took', async () => {
  const [{ site }, mixed] = tunnels;
  const late = await site.api.create(ikePolicy, { name: 'late' });
  original = await inventory();
  let checksums = '';
  await measureUntouched('Server swapped', async () => {
    const without = withPlugin.replace(',ovn-vpnaas', '').replace(/^service_provider = .*\n/m, '');
    await restartNeutron(without, async () => {
      checksums = await sql(`checksum table ${VPN_TABLES}`);
      expect(await importing()).toMatchObject({ status: 0, stdout: expect.stringContaining('Made 1 change(s)') });
    });
    for (const n of HOSTS) {
      await agents.get(n).stop();
      const flags = ['--config-file', etc(`agent${n}.conf`)];
      agents.set(n, await stock.spawnCulvert(`host${n}`, `culvert${n}`, 'agent', ...flags));
    }
    server = await stock.spawnCulvert('ctl', 'culvert-server', 'server', ...serverFlags);
    const proxy = readFileSync(new URL('../../packaging/haproxy.cfg', import.meta.url), 'utf8')
      .replace('bind :9696', `bind :${new URL(JOINED).port}`)
      .replace('127.0.0.1:9695', '127.0.0.1:9696');
    await stock.spawn('ctl', 'haproxy', 'haproxy', '-db', '-f', stock.write('haproxy.cfg', proxy));
    const api = stock.client('member', JOINED);
    await waitFor('the joined API', () => api.show(ikePolicy, late.id).catch(() => false), PATIENT);
    for (const agent of agents.values()) await agent.says(/Synced with the server/);
    // A report that the server has taken shows that the agent has fetched its router, and applied it.
    await expect.poll(() => sql('select count(*) from culvert.placements where report_sequence > 0')).toBe('2\n');
    await allActive(JOINED);
  });
  const connections = original.ipsec_site_connections.map((each) =>
    each.id === mixed.connection.id ? { ...each, local_id: `@${each.local_id}` } : each,
  );
  expect.soft(await inventory(JOINED)).toMatchObject({ ...original, ipsec_site_connections: connections });
  expect(await importing()).toMatchObject({ status: 0, stdout: expect.not.stringContaining('Kept') });
  expect(await sql(`checksum table ${VPN_TABLES}`)).toBe(checksums);
});

test("Culvert's server is in charge: it stops and starts an imported tunnel", async () => {
  const [, { connection, peer, stream }] = tunnels;
  const api = stock.client('member', JOINED);
  await api.update(siteConnection, connection.id, { admin_state_up: false });
  await expect.poll(() => peer.children()).toEqual([]);
  await api.update(siteConnection, connection.id, { admin_state_up: true });
  await stream.flows(3, PATIENT.timeoutMs);
  await allActive(JOINED);
});

test('the way back from step 2: a dry run lists what Neutron lacks, and its server takes over again', async () => {
  const api = stock.client('member', JOINED);
  const [{ connection }] = tunnels;
  const made = await api.create(ipsecPolicy, {});
  await api.update(siteConnection, connection.id, { name: 'renamed' });
  const { stdout } = await importing('--dry-run');
  expect(stdout).toContain(`Made in Culvert.\n    IPsec policy ${made.id}\n`);
  expect(stdout).toContain(`Changed in Culvert.\n    connection ${connection.id} (name)\n`);

  await measureUntouched('Server swapped back', async () => {
    await server.stop();
    await restartNeutron(withPlugin, async () => undefined);
    // Each of Neutron's processes learns of an agent when that next answers a ping, which a listing sends.
    const alive = async () => {
      await stock.run('ctl', 'ovn-nbctl', '--wait=sb', 'sync');
      const listed = await stock.admin.request('GET', 'agents?agent_type=VPN Agent');
      return listed.agents.filter((agent) => agent.alive);
    };
    await expect.poll(alive).toHaveLength(2);
    for (const n of HOSTS) {
      await agents.get(n).stop();
      agents.set(n, await startAgent(stock, n));
      await alive();
      await agents.get(n).says(/The connection is ACTIVE/);
    }
  });
  await allActive();
  await expect.poll(() => inventory()).toEqual(original);
});

test('the way back from step 1: the stock agents take over again', async () => {
  await measure('Agents swapped back', async () => {
    for (const n of HOSTS) {
      await handBack(agents.get(n));
      await stock.start(`agent${n}`);
    }
  });
  await allActive();
  expect(await inventory()).toEqual(original);
});
