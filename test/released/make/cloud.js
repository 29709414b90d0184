// Pins a cloud with the built-in network core: the release's server and two agents, with real tunnels.
import { existsSync, mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { AWKWARD_TEXT, addAccounts, readStoredValues } from '../stored-values.js';
import { recordBus } from './bus-recorder.js';
import { dumpMariadb, dumpSqlite, released, writeFixture, writeRecords } from './files.js';

const { SavedRouter } = await released('dist/agent/saved-router.js');
const { desiredRouter } = await released('dist/contract/desired.js');
const { LabMariadb } = await released('dist/lab/mariadb.js');
const { SocketBus } = await released('dist/lab/socket-bus.js');
const { createNet, createRouter, createSite } = await released('dist/lab/tenancy.js');
const { FLAVOR_IDS } = await released('dist/model/engines.js');
const { network, port, router, subnet } = await released('dist/model/network.js');
const { endpointGroup, ikePolicy, ipsecPolicy, siteConnection, vpnService } = await released('dist/model/vpn.js');
const { createLog } = await released('dist/runtime/log.js');
const { Sealer } = await released('dist/runtime/sealer.js');
const { waitFor } = await released('dist/runtime/wait.js');
const { Cloud } = await released('test/support/cloud.js');
const { culvert } = await released('test/support/culvert.js');

const LABELS = { name: AWKWARD_TEXT, description: 'two\nlines' };
/** The longest that the release allows, some 31 years. */
const CONFIG = '[token]\nexpiration = 999999999\n[culvert]\npending_timeout = 1\n';

const until = (what, probe) => waitFor(what, probe, { timeoutMs: 120_000, everyMs: 100 });

/** Rows that no tunnel uses, with values other than the defaults. */
async function addSpareRows({ api, wan }) {
  const spare = await api.create(network, { ...LABELS, shared: true, admin_state_up: false, mtu: 1300 });
  const { id: subnet_id } = await api.create(subnet, {
    ...LABELS,
    network_id: spare.id,
    cidr: '10.9.0.0/24',
    ip_version: 4,
    gateway_ip: null,
    allocation_pools: [{ start: '10.9.0.10', end: '10.9.0.20' }],
    dns_nameservers: ['10.9.0.53'],
    host_routes: [{ destination: '10.8.0.0/24', nexthop: '10.9.0.2' }],
  });
  const device = { device_id: 'a machine', device_owner: 'compute:nova', 'binding:host_id': 'elsewhere' };
  await api.create(port, { ...LABELS, ...device, network_id: spare.id, fixed_ips: [{ subnet_id }, { subnet_id }] });
  const external_gateway_info = { network_id: wan.id, enable_snat: false };
  const idle = await api.create(router, { ...LABELS, admin_state_up: false, external_gateway_info });
  await api.create(ikePolicy, { ...LABELS, phase1_negotiation_mode: 'aggressive', lifetime: { value: 2 ** 31 - 1 } });
  await api.create(ipsecPolicy, { ...LABELS, transform_protocol: 'ah', encapsulation_mode: 'transport' });
  for (const [type, endpoint] of Object.entries({ vlan: 7, network: spare.id, router: idle.id })) {
    await api.create(endpointGroup, { ...LABELS, type, endpoints: [endpoint] });
  }
}

/** A router whose service has a subnet_id and a flavor, and is disabled. */
async function addLegacySite({ api, wan }, policies) {
  const { subnetIds } = await createNet(api, {}, ['10.7.0.0/24']);
  const router_id = await createRouter(api, wan.id, subnetIds);
  await api.update(router, router_id, { routes: [{ destination: '10.6.0.0/24', nexthop: '10.7.0.9' }] });
  const service = await api.create(vpnService, {
    ...LABELS,
    router_id,
    subnet_id: subnetIds[0],
    flavor_id: FLAVOR_IDS.strongswan,
    admin_state_up: false,
  });
  const connection = await api.create(siteConnection, {
    ...policies,
    vpnservice_id: service.id,
    peer_address: '203.0.113.9',
    peer_id: 'C=CH, CN=gw',
    peer_cidrs: ['172.16.0.0/24', '172.16.1.1/24'],
    psk: 'a legacy key',
  });
  return { routerId: router_id, connection };
}

/** Tunnels that are up, refused, waiting and disabled, and all that makes a server call an agent. */
async function addTunnels(cloud, provider) {
  const { api, lab } = cloud;
  const { subnetIds } = await createNet(api, {}, ['10.1.0.0/24', 'fd00:1::/64']);
  cloud.subnets = { a: subnetIds[0] };
  cloud.use(await createSite(api, 'here', cloud.wan.id, subnetIds, { ha: provider === 'l3' }));
  const [peer, refusing] = [await cloud.addPeer(2), await cloud.addPeer(3)];
  const up = await cloud.tunnelTo(peer, { psk: AWKWARD_TEXT, connection: LABELS }, { psk: AWKWARD_TEXT });
  await refusing.configure(cloud.farSide(refusing));
  await cloud.down(await cloud.connect(refusing, { psk: 'wrong' }), 'authentication_failed');
  const waiting = await cloud.connect(
    { address: '2001:db8:2::4', cidr: 'fd00:4::/64' },
    {
      subnetIds: [subnetIds[1]],
      ike: { ike_version: 'v1' },
      connection: { initiator: 'response-only', local_id: 'gw.example', mtu: 1280, dpd: { action: 'disabled' } },
    },
  );
  await cloud.down(waiting, 'waiting_for_peer');
  await api.request('PUT', `${siteConnection.path}/${up.id}/reset`);
  await until('the tunnel to be made again', async () => (await cloud.diagnose(up)).child_sas.length > 0);
  await cloud.active(up);

  const legacy = await addLegacySite(cloud, { ikepolicy_id: up.ikepolicy_id, ipsecpolicy_id: up.ipsecpolicy_id });
  await cloud.down(legacy.connection, 'admin_disabled');
  await cloud.diagnose(legacy.connection);
  const [from] = await cloud.hostsOf(legacy.routerId);
  const to = lab.hosts.find((host) => host !== from);
  const [source, target] = [await cloud.agentOn(from), await cloud.agentOn(to)];
  await api.request('POST', `agents/${target.id}/vpn-routers`, {
    router_id: legacy.routerId,
    from_agent_id: source.id,
  });
  await until('the router to leave its host', () => !existsSync(cloud.routerFile(from, legacy.routerId)));
  await until('the router to be saved', () => existsSync(cloud.routerFile(to, legacy.routerId, 'desired')));
  await api.request('PUT', `agents/${source.id}`, { agent: { description: 'rack 2', admin_state_up: false } });
}

/** Each router of each host, as the release's agent reads the server's answer. */
async function fetchRouters(cloud, provider) {
  const bus = new SocketBus(join(cloud.dir, 'bus.server'), 'agent', createLog('silent'));
  await until('the bus', () => bus.connected);
  const fetched = [];
  for (const { name: host } of cloud.lab.hosts) {
    for (const router_id of await bus.call('ipsec_driver', 'get_router_ids_on_host', {
      host,
      provider,
      starting: false,
    })) {
      const args = { host, provider, router_id };
      fetched.push({ args, router: desiredRouter.parse(await bus.call('ipsec_driver', 'get_router_on_host', args)) });
    }
  }
  await bus.close();
  return fetched;
}

/** Each host's `desired` files, with its agent.key, and with what the release reads from them. */
async function savedRouters(cloud, fetched) {
  const records = [];
  for (const { args } of fetched) {
    const host = cloud.lab.hosts.find(({ name }) => name === args.host);
    const file = cloud.routerFile(host, args.router_id, 'desired');
    if (!existsSync(file)) continue;
    const agentKey = readFileSync(join(host.machine.dir, 'state/agent.key'), 'utf8');
    const loaded = await new SavedRouter(args.router_id, file, new Sealer(agentKey, 'agent.key')).load();
    records.push({ agentKey, desired: readFileSync(file, 'utf8'), router: loaded });
  }
  return records;
}

export async function pinCloud(part, database, provider) {
  const mariadb = database === 'mariadb' ? new LabMariadb({ dir: mkdtempSync('/run/pin-') }) : undefined;
  await mariadb?.start();
  const cloud = new Cloud({ provider, config: CONFIG + (mariadb ? `[database]\nconnection = ${mariadb.url}\n` : '') });
  const lab = await cloud.lab.start(0);
  cloud.api = lab.admin();
  const [{ url, service: server }] = lab.servers;
  const stateFile = (name) => join(lab.stateDir, name);
  const command = async (...args) => {
    const { status, stdout, stderr } = await culvert([
      ...args,
      '--config-file',
      lab.configFile,
      '--state-dir',
      lab.stateDir,
    ]);
    if (status !== 0) throw new Error(`culvert ${args.join(' ')}: ${stderr}`);
    return stdout.trim();
  };

  const recorder = await recordBus(join(cloud.dir, 'bus'));
  for (const { agent } of lab.hosts) await agent.start();
  await until('the agents', async () => (await cloud.agents('alive=true')).length === 2);
  await cloud.addInternet();
  const issueToken = (project, role) => command('token', '--project', project, '--role', role);
  const credentials = await addAccounts(url, lab.adminToken, issueToken);
  await addSpareRows(cloud);
  await addTunnels(cloud, provider);
  await command('rotate-key');
  if (mariadb) await command('rotate-key', '--copied');

  for (const { agent } of lab.hosts) await agent.stop();
  const saved = await savedRouters(cloud, await fetchRouters(cloud, provider));
  const chassis =
    lab.ovn && (await cloud.sbctl('--format=json', '--columns=name,external_ids', 'list', 'Chassis_Private'));

  // The dump is taken just after a change that has reached neither an agent nor OVN, so the outbox has rows.
  await lab.ovn?.northbound.kill();
  await cloud.down(await cloud.connect({ address: '203.0.113.5', cidr: '10.5.0.0/24' }), 'negotiating');
  await cloud.update((await cloud.api.list(siteConnection))[0], { description: 'the last change' });
  process.kill(server.pid, 'SIGSTOP');
  writeFixture(part, 'database.sql', mariadb ? dumpMariadb(3306, 'culvert') : dumpSqlite(stateFile('culvert.db')));
  process.kill(server.pid, 'SIGCONT');
  writeRecords(part, 'answers.jsonl', Object.entries(await readStoredValues(url, lab.adminToken)));
  writeRecords(part, 'routers.jsonl', await fetchRouters(cloud, provider));
  writeRecords(part, 'credentials.jsonl', [credentials]);
  for (const name of ['psk.key', 'clouds.yaml']) writeFixture(part, name, readFileSync(stateFile(name)));
  // Messages and agents' files do not depend on the database.
  if (!mariadb) {
    writeRecords(part, 'messages.jsonl', recorder.distinct());
    writeRecords(part, 'saved-routers.jsonl', saved);
    if (chassis)
      writeRecords(
        part,
        'chassis.jsonl',
        JSON.parse(chassis).data.map(([name, [, ids]]) => ({ name, external_ids: Object.fromEntries(ids) })),
      );
    await command('backup', join(cloud.dir, 'backup.gz'));
    writeFixture(part, 'backup.gz', readFileSync(join(cloud.dir, 'backup.gz')));
  }
  recorder.close();
  await cloud.destroy();
  await mariadb?.kill();
}
