// Upgrades a cluster from the release: the servers together and the agents one at a time, in either order.
import { createConnection } from 'mysql2/promise';
import { describe, expect, onTestFinished, test } from 'vitest';
import { addAccounts, RIGHTS, readStoredValues, tryCredentials } from '../released/stored-values.js';
import { start } from '../support/culvert.js';
import { newReleasedCluster } from './clusters.js';
import { RELEASED_BIN } from './installation.js';
import { Tunnels } from './tunnels.js';

async function upgradeAgent({ installation }, { name, agent }) {
  await agent.stop();
  installation.upgrade(name);
  await agent.start();
}

/** The new agent then has only the files that the release saved. */
async function upgradeAgentWithServersAway({ cloud, installation }, { name, agent }) {
  const services = cloud.lab.servers.map(({ service }) => service);
  await Promise.all([...services, agent].map((each) => each.stop()));
  installation.upgrade(name);
  await agent.launch();
  await agent.says(/Adopted the IKE daemon/);
  await Promise.all([...services, agent].map((each) => each.start()));
}

const upgradeServers = ({ cloud, installation }) => installation.upgradeServers(cloud.lab);

/** `first` is a host that carries tunnels. Under `l3` it is the HA router's primary. */
const ORDERS = {
  'servers first': (cluster, first, second) => ({
    'the servers': () => upgradeServers(cluster),
    "the second host's agent": () => upgradeAgent(cluster, second),
    "the first host's agent": () => upgradeAgent(cluster, first),
  }),
  'agents first': (cluster, first, second) => ({
    "the first host's agent": () => upgradeAgentWithServersAway(cluster, first),
    "the second host's agent": () => upgradeAgent(cluster, second),
    'the servers': () => upgradeServers(cluster),
  }),
};

describe.each(['l3', 'ovn'])('a cluster under %s', (provider) => {
  test.each(Object.keys(ORDERS))('%s: SPIs, packets, values and tokens are kept, and changes work', async (order) => {
    const cluster = await newReleasedCluster(provider);
    const { cloud, sites } = cluster;
    const { lab } = cloud;
    const credentials = await addAccounts(lab.servers[0].url, lab.adminToken, async (project, role) => {
      const flags = [
        '--config-file',
        lab.configFile,
        '--state-dir',
        lab.stateDir,
        '--project',
        project,
        '--role',
        role,
      ];
      return (await start(process.execPath, [RELEASED_BIN, 'token', ...flags]).done).stdout.trim();
    });
    const tunnels = await new Tunnels(cloud, sites).start();
    const stored = await readStoredValues(lab.servers[0].url, lab.adminToken);
    const { agents } = await cloud.api.request('GET', `routers/${sites[1].routerId}/vpn-agents`);
    const { host: carrier } = agents.find(({ ha_state }) => ha_state !== 'standby');
    const hosts = lab.hosts.toSorted((a, b) => Number(b.name === carrier) - Number(a.name === carrier));

    for (const [what, upgrade] of Object.entries(ORDERS[order](cluster, ...hosts))) {
      await upgrade();
      await tunnels.expectChangesToWork();
      await tunnels.expectUndisturbed(`after upgrading ${what}`);
    }
    for (const { url } of lab.servers) {
      expect(await readStoredValues(url, lab.adminToken)).toMatchObject(stored);
      expect(await tryCredentials(url, credentials)).toEqual(RIGHTS);
    }
    await tunnels.expectUndisturbed('at the end');
    await tunnels.expectKeysToWork();
  });

  test('a released agent firewalls a tunnel whose feature it lacks, and its neighbours run', async () => {
    const cluster = await newReleasedCluster(provider);
    const tunnels = await new Tunnels(cluster.cloud, cluster.sites).start();
    await upgradeServers(cluster);
    const database = await createConnection(cluster.cloud.lab.mariadb.url);
    onTestFinished(() => database.destroy());
    await tunnels.expectUnknownCipherToBeRefused((sql) => database.query(sql));
    await tunnels.expectUndisturbed('beside the tunnel that was refused');
  });
});
