import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Agent } from '../../src/agent/agent.js';
import { call } from '../../src/bus/bus.js';
import { LocalBus } from '../../src/bus/local-bus.js';
import { adoptDatabase, checkDatabaseIsOurs } from '../../src/cli/wiring/cloud-state.js';
import * as methods from '../../src/contract/methods.js';
import { createLog } from '../../src/runtime/log.js';
import { newKey } from '../../src/runtime/sealer.js';
import { findDrift } from '../../src/server/providers/neutron/drift.js';
import { ownerOf } from '../../src/server/providers/neutron/ownership.js';
import { withCloudId } from '../../src/server/rpc/cloud-check.js';
import { openSealer } from '../../src/server/secrets/key-file.js';
import { Store } from '../../src/server/store/store.js';
import { newServer, scratchDir } from '../support/api.js';

async function open(stateDir) {
  const store = await Store.open(join(stateDir, 'culvert.db'));
  onTestFinished(() => store.close());
  return store;
}

const adopt = async (config, store) => (await adoptDatabase(config, store, createLog('silent'))).id;

test("an imported or restored database without an id takes the state directory's, so agents still know it", async () => {
  const config = { stateDir: scratchDir() };
  const id = await adopt(config, await open(config.stateDir));
  const imported = await open(scratchDir());
  await openSealer(imported, join(config.stateDir, 'psk.key'));
  await expect(adopt({ stateDir: scratchDir() }, imported)).rejects.toThrow('is missing');
  expect(await adopt(config, imported)).toBe(id);
});

test('a first start that was cut off before its key was in use can be repeated', async () => {
  const config = { stateDir: scratchDir() };
  const store = await open(config.stateDir);
  await expect(adopt({ ...config, pskKeyFile: join(config.stateDir, 'no/such/folder') }, store)).rejects.toThrow();
  writeFileSync(join(config.stateDir, 'psk.key'), newKey());
  await expect(checkDatabaseIsOurs(config)).resolves.toBeUndefined();
});

test("a server on an empty database cleans up its own ports in Neutron, and not another cloud's", async () => {
  const { cloud } = await newServer();
  const keystone = { identify: async () => ({ projectId: 'service', role: 'admin' }) };
  const [ours, theirs] = await Promise.all([1, 2].map(() => ownerOf({ token: () => '' }, keystone, randomUUID())()));
  const ports = [ours, theirs].map(({ mark }) => {
    const id = randomUUID();
    return { id, name: `vpn-gw-${id}`, project_id: 'service', description: mark };
  });
  await findDrift(cloud, { listByIds: async () => [], list: async (kind) => (kind === 'port' ? ports : []) }, ours);
  const due = await cloud.store.read((db) => db.selectFrom('neutron_routers').select('router_id').execute());
  expect(due).toEqual([{ router_id: ports[0].id }]);
});

test("an agent answers no call about a gateway for another cloud's server", async () => {
  const log = createLog('silent');
  const bus = new LocalBus(log);
  const context = {
    ...{ bus, log, hostName: 'host-1', folder: scratchDir(), engines: { capabilities: [] } },
    server: { list: async () => [] },
    stockLeftovers: { routerIds: async () => [] },
    datapath: { announce: () => async () => undefined, outerNamespaces: async () => [] },
  };
  const cloudId = randomUUID();
  const agent = new Agent(context, 60_000, { cloudId });
  onTestFinished(() => agent.stop());
  const args = { router_id: randomUUID(), connection_id: randomUUID() };
  const named = Object.values(methods).filter((method) => method.args?.shape?.cloud_id);
  expect(named).toContain(methods.resetConnection);
  for (const method of named) {
    const ask = (from) => call(from, methods.agentTopic('host-1'), method, args);
    await expect(ask(withCloudId(bus, randomUUID())), method.name).rejects.toThrow('another cloud');
    expect(await ask(withCloudId(bus, cloudId))).toEqual(await ask(bus));
  }
});
