// Pins a database beside Neutron: a VPN that was made through the API, the stock agent's calls, and then an import.
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AWKWARD_TEXT, readStoredValues } from '../stored-values.js';
import { dumpMariadb, released, writeFixture, writeRecords } from './files.js';
import { log, serveInProcess } from './in-process-server.js';

const { desiredRouter } = await released('dist/contract/desired.js');
const { Session } = await released('dist/contract/login.js');
const { prepareConnection } = await released('dist/lab/tenancy.js');
const { parseDatabaseUrl } = await released('dist/model/database-url.js');
const { siteConnection, vpnService } = await released('dist/model/vpn.js');
const { waitFor } = await released('dist/runtime/wait.js');
const { Neutron } = await released('dist/server/neutron/client.js');
const { besideNeutron } = await released('dist/server/neutron/provider.js');
const { recordAgent } = await released('dist/server/scheduling/enrolment.js');
const { checkNetworkCore, checkProvider, cloudIdOf, openSealer } = await released('dist/server/store/facts.js');
const { Store } = await released('dist/server/store/store.js');
const { culvert } = await released('test/support/culvert.js');
const { FakeNeutron } = await released('test/support/fake-neutron.js');
const { startFaultyNeutron } = await released('test/support/faulty-neutron.js');
const { connectAsRoot, NeutronDatabase, PORT, startMariadb } = await released('test/support/neutron-database.js');

const HOST = 'host-0';
const urlOf = (database) => `mysql://root@127.0.0.1:${PORT}/${database}`;

function neutronWithRouter() {
  const fake = new FakeNeutron();
  const external = fake.add('networks', { project_id: 'admin', 'provider:physical_network': 'public' });
  fake.add('subnets', { network_id: external.id, cidr: '198.51.100.0/24', gateway_ip: '198.51.100.1' });
  const owner = { project_id: 'acme' };
  const router = fake.add('routers', { ...owner, external_gateway_info: { network_id: external.id } });
  fake.add('ports', { network_id: external.id, device_id: router.id, device_owner: 'network:router_gateway' });
  const lan = { network_id: fake.add('networks', owner).id, cidr: '10.50.0.0/24', gateway_ip: '10.50.0.1' };
  const subnet = fake.add('subnets', { ...owner, ...lan });
  fake.attach(router, subnet);
  return { fake, router, subnet };
}

async function serveBeside(neutronUrl, keyFile) {
  const store = await Store.open(parseDatabaseUrl(urlOf('culvert')));
  const sealer = await openSealer(store, keyFile);
  await checkProvider(store, 'ovn');
  await checkNetworkCore(store, 'neutron');
  const maker = { projectId: 'service', mark: `Made by Culvert ${await cloudIdOf(store)}` };
  const neutron = new Neutron({ url: neutronUrl, transport: {}, sender: new Session(neutronUrl, { password: 'p' }) });
  const southbound = {
    client: { connected: true, close() {} },
    pulses: { of: () => ({ alive: true, heardAt: 0 }) },
    agents: new Map(),
    withoutBus: new Map(),
  };
  const neighbour = { neutron, maker: async () => maker, checkIntervalMs: 1e9, patienceMs: 1e9, log };
  return serveInProcess({ store, sealer, ...besideNeutron(neighbour, southbound) });
}

/** What a stock agent asks and says. Gives the messages. */
async function actAsStockAgent({ bus }, { router, subnet, service, connection }) {
  const active = { status: 'ACTIVE', updated_pending_status: true };
  const calls = {
    get_vpn_services_on_host: { host: HOST },
    get_vpn_transit_network_details: { router_id: router.id },
    get_subnet_info: { subnet_id: subnet.id },
    update_status: { status: [{ id: service.id, ...active, ipsec_site_connections: { [connection.id]: active } }] },
  };
  const messages = [];
  for (const [method, args] of Object.entries(calls)) {
    const topic = 'ipsec_driver';
    messages.push({ from: 'stock agent', topic, method, args, result: await bus.call(topic, method, args) });
  }
  return messages;
}

async function importStockVpns(dir) {
  const root = await connectAsRoot();
  const stock = new NeutronDatabase(root);
  const [site, legacy] = [await stock.site(), await stock.site({ legacy: true })];
  await stock.connect(site, {
    psk: 'pä"ss 密钥 w#rd\\ ',
    cidrs: ['10.200.0.0/24', '10.201.0.1/24'],
    local_id: '192.0.2.1',
  });
  await stock.connect(legacy, { name: null, local_id: null, status: 'DOWN', ike: { ike_version: 'v1' } });
  // Nothing uses these, so a later import may change them.
  await stock.policy('ikepolicies', { name: 'spare' });
  await stock.policy('ipsecpolicies', { name: 'spare' });
  await root.end();

  const config = join(dir, 'culvert.conf');
  writeFileSync(
    config,
    `[database]\nconnection = ${urlOf('culvert')}\n[culvert]\nprovider = ovn\nnetwork_core = neutron\n`,
  );
  const { status, stdout, stderr } = await culvert([
    'import',
    '--state-dir',
    dir,
    '--config-file',
    config,
    '--from',
    urlOf('neutron'),
  ]);
  if (status !== 0) throw new Error(`The import failed: ${stdout}${stderr}`);
}

export async function pinBesideNeutron(part) {
  const dir = mkdtempSync('/run/pin-');
  const mariadb = await startMariadb(dir);
  const { fake, router, subnet } = neutronWithRouter();
  const front = await startFaultyNeutron(fake.answer);
  const { cloud, app, api } = await serveBeside(front.url, join(dir, 'psk.key'));
  const stop = cloud.provider.start(cloud);
  await recordAgent(cloud, HOST, { provider: 'ovn', engine: 'stock', bridge_mappings: { public: 'br-ex' } });

  const service = await api.create(vpnService, { router_id: router.id });
  const desired = { peerAddress: '203.0.113.10', peerCidrs: ['10.2.0.0/24'], psk: AWKWARD_TEXT };
  const connection = await api.create(
    siteConnection,
    await prepareConnection(api, { service, subnetIds: [subnet.id] }, desired),
  );
  const leases = () => cloud.store.read((db) => db.selectFrom('leases').selectAll().execute());
  const lease = await waitFor('the lead', async () => (await leases()).find(({ name }) => name === 'leader'), {
    timeoutMs: 60_000,
  });
  writeRecords(part, 'messages.jsonl', await actAsStockAgent(cloud, { router, subnet, service, connection }));
  // The host then gets Culvert's agent.
  await cloud.bus.call('ipsec_driver', 'get_router_ids_on_host', { host: HOST, provider: 'ovn', starting: true });

  // The server must not look for the imported routers in a Neutron that lacks them. A killed one leaves its lease.
  await stop();
  await cloud.store.write((db) => db.replaceInto('leases').values(lease).execute());
  await importStockVpns(dir);

  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  writeRecords(part, 'answers.jsonl', Object.entries(await readStoredValues(url, 'admin', { besideNeutron: true })));
  const args = { host: HOST, provider: 'ovn', router_id: router.id };
  const fetched = await cloud.bus.call('ipsec_driver', 'get_router_on_host', args);
  writeRecords(part, 'routers.jsonl', [{ args, router: desiredRouter.parse(fetched) }]);
  writeFixture(part, 'database.sql', dumpMariadb(PORT, 'culvert'));
  writeFixture(part, 'neutron.sql', dumpMariadb(PORT, 'neutron'));
  writeFixture(part, 'psk.key', readFileSync(join(dir, 'psk.key')));
  await app.close();
  await cloud.store.close();
  front.close();
  await mariadb.kill();
}
