// Takes about 50 s.
// The guides of the manual, run from their Markdown. test/platforms/cluster-guide has the one that needs five machines.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createRouter } from '../../dist/lab/provisioning.js';
import { ping } from '../../dist/lab/topology.js';
import { network, router } from '../../dist/model/network.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { scratchDir } from '../support/api.js';
import { Cloud } from '../support/cloud.js';
import { Guide, Shell } from '../support/guide.js';
import { startPing } from '../support/ping.js';
import { TrunkSwitch } from '../support/trunk-switch.js';
import { cleanUpAfterTest, reaches } from '../support/tunnels.js';

const VPN_RESOURCES = [siteConnection, vpnService, endpointGroup, ikePolicy, ipsecPolicy];

const asAdmin = (dir, { lab }) =>
  new Shell(dir, { env: { OS_CLIENT_CONFIG_FILE: join(lab.stateDir, 'clouds.yaml'), OS_CLOUD: 'culvert' } });

/** Of the project that has the lab's networks. */
async function asMember(dir, cloud) {
  const enrol =
    'openstack user create tenant --password secret; openstack role add member --user tenant --project admin';
  expect(await asAdmin(dir, cloud).run(enrol)).toMatchObject({ status: 0 });
  const env = {
    ...{ OS_AUTH_URL: cloud.lab.cloud.auth.auth_url, OS_USERNAME: 'tenant', OS_PASSWORD: 'secret' },
    ...{ OS_PROJECT_NAME: 'admin', OS_USER_DOMAIN_NAME: 'Default', OS_PROJECT_DOMAIN_NAME: 'Default' },
  };
  return new Shell(dir, { env });
}

const listAll = async ({ api }, resources) => (await Promise.all(resources.map((each) => api.list(each)))).flat();

/** A router with the LAN 10.1.0.0/24. */
async function newSite() {
  const cloud = await cleanUpAfterTest(new Cloud({ provider: 'l3', hosts: 1 })).start();
  await cloud.addLans();
  await createRouter(cloud.api, cloud.wan.id, [cloud.subnets.a], { name: 'edge' });
  return cloud;
}

// Under ovn, because Open vSwitch has VLANs on any kernel.
test('onboarding a customer', { timeout: 900_000 }, async () => {
  const [dir, trunk] = [scratchDir(), new TrunkSwitch()];
  const physicalNetworks = { wan: 'br-wan', trunk: 'br-trunk', acme: 'br-acme' };
  const cloud = await cleanUpAfterTest(new Cloud({ provider: 'ovn', hosts: 1, physicalNetworks })).start();
  const { api, topology } = cloud;
  await api.update(network, cloud.wan.id, { name: 'uplink' });
  await topology.addBridges(['br-101']);
  await trunk.start(topology, 'br-trunk', { 101: 'br-101' });
  onTestFinished(() => trunk.close());
  await topology.addHost('desk', [{ bridge: 'br-101', addresses: ['10.1.0.10/24'] }], ['10.1.0.1']);
  const guide = new Guide('onboard-a-customer', {
    '': asAdmin(dir, cloud),
    'As the customer': new Shell(dir),
    'On the peer': await Shell.onPeer(dir, await cloud.addPeer(2)),
    'On a machine in the LAN': Shell.onMachine(dir, 'desk'),
  });

  await guide.follow(1, 2, 'On a bridge of its own');
  const [{ id, project_id }] = await api.list(network, 'name=acme-lan');
  await api.remove(network, id);
  await guide.follow('On a VLAN', 4, 5, 6, 7);
  expect(await listAll(cloud, [router, siteConnection])).toMatchObject([{ project_id }, { project_id }]);

  await guide.follow('Undo');
  expect(await listAll(cloud, [network, router, ...VPN_RESOURCES])).toMatchObject([{ name: 'uplink' }]);
  expect(guide.unrun).toEqual([]);
});

test('rotating a pre-shared key', async () => {
  const [dir, cloud] = [scratchDir(), await newSite()];
  const peer = await cloud.addPeer(2);
  const shell = await asMember(dir, cloud);
  const guide = new Guide('rotate-a-psk', { '': shell, 'On the peer': await Shell.onPeer(dir, peer) });
  const stored = async () => (await cloud.api.list(siteConnection))[0];
  expect(await shell.run('culvert connect branch --peer 203.0.113.2 --peer-cidr 10.2.0.0/24')).toMatchObject({
    status: 0,
  });
  await guide.follow(3);
  const { psk } = await cloud.active(await stored());

  await guide.follow(1, 2, 'Before step 4');
  expect(readFileSync(join(dir, 'old.key'), 'utf8').trim()).toBe(psk);
  expect(await stored()).toMatchObject({ psk, next_psk: null });

  // A reader who leaves out step 3.
  await guide.follow(2);
  await shell.run('culvert set branch --promote-next-psk');
  await cloud.down(await stored(), 'authentication_failed');
  await guide.follow('After step 4');
  await reaches('host-a', peer.host).toBe(1);

  const pings = await startPing('host-a', peer.host);
  await guide.follow(2, 3, 4, 5);
  // ESP in user space may drop a packet that arrives just while its SA is installed; see docs/far-ends.md.
  expect((await pings.stop()).lost.length).toBeLessThanOrEqual(2);
  expect((await stored()).psk).not.toBe(psk);
  expect(guide.unrun).toEqual([]);
});

test('a hub with spokes', async () => {
  const [dir, cloud] = [scratchDir(), await newSite()];
  const guide = new Guide('hub-and-spoke', {
    '': await asMember(dir, cloud),
    "On north's device": await Shell.onPeer(dir, await cloud.addPeer(2)),
    "On south's device": await Shell.onPeer(dir, await cloud.addPeer(3)),
    'On a machine in north': Shell.onMachine(dir, 'host-2'),
  });

  await guide.follow(1, 2, 3, 4, 'Keep the spokes apart');
  for (const spoke of ['host-2', 'host-3']) await reaches(spoke, '10.1.0.10').toBe(1);
  expect((await ping('host-2', '10.3.0.10', 1)).received).toBe(0);

  await guide.follow('Remove the spokes');
  expect(await listAll(cloud, VPN_RESOURCES)).toEqual([]);
  expect(guide.unrun).toEqual([]);
});
