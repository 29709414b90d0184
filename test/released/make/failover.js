// Pins what a host's death leaves: the call to the new host, a lost agent, and routers that have moved or have no host.
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { dumpSqlite, released, writeFixture, writeRecords } from './files.js';
import { serveInProcess } from './in-process-server.js';

const { createNet, createSite, prepareConnection } = await released('dist/lab/tenancy.js');
const { siteConnection } = await released('dist/model/vpn.js');
const { waitFor } = await released('dist/runtime/wait.js');
const { l3Provider } = await released('dist/server/providers/l3.js');
const { AgentWatch } = await released('dist/server/scheduling/watch.js');
const { checkNetworkCore, checkProvider, openSealer } = await released('dist/server/store/facts.js');
const { Store } = await released('dist/server/store/store.js');

export async function pinFailover(part) {
  const dir = mkdtempSync('/run/pin-');
  const store = await Store.open(join(dir, 'culvert.db'));
  await checkProvider(store, 'l3');
  await checkNetworkCore(store, 'builtin');
  let skewMs = 0;
  const sealer = await openSealer(store, join(dir, 'psk.key'));
  const { cloud, api } = serveInProcess({ store, sealer, provider: l3Provider, now: () => Date.now() + skewMs });
  Object.assign(cloud.settings, { automaticFailover: true, failoverRate: 1000 });
  const beat = (host) =>
    cloud.bus.call('ipsec_driver', 'report_state', {
      host,
      configurations: { provider: 'l3', engine: 'strongswan', bridge_mappings: {} },
    });

  await beat('host-1');
  const wan = await createNet(api, { 'router:external': true }, ['198.51.100.0/24']);
  const addTunnel = async () => {
    const site = await createSite(api, '', wan.id, (await createNet(api, {}, ['10.1.0.0/24'])).subnetIds);
    const desired = { peerAddress: '203.0.113.2', peerCidrs: ['10.2.0.0/24'], psk: 'a key' };
    await api.create(siteConnection, await prepareConnection(api, site, desired));
    return site.routerId;
  };
  await addTunnel();

  const messages = [];
  const [topic, method] = ['ipsec_agent.host-2', 'vpnservice_added_to_agent'];
  const acknowledge = async (args) => {
    messages.push({ from: 'server', topic, method, args, result: null });
    return null;
  };
  cloud.bus.serve(topic, new Map([[method, acknowledge]]));
  const watch = new AgentWatch(cloud);
  const handedOver = async () => {
    skewMs += cloud.settings.agentDownTimeMs / 4;
    await beat('host-2');
    await watch.look();
    return messages.length > 0;
  };
  await waitFor('the failover', handedOver, { timeoutMs: 60_000 });
  await watch.stop();

  const [{ id: survivor }] = (await api.request('GET', 'agents?host=host-2')).agents;
  await api.request('DELETE', `agents/${survivor}/vpn-routers/${await addTunnel()}`);
  await store.close();
  writeRecords(part, 'messages.jsonl', messages);
  writeFixture(part, 'database.sql', dumpSqlite(join(dir, 'culvert.db')));
  writeFixture(part, 'psk.key', readFileSync(join(dir, 'psk.key')));
}
