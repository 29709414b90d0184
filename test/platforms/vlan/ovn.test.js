// VLAN networks, a service's address and OpenTofu's segments under ovn. Open vSwitch tags in user space.
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { network } from '../../../dist/model/network.js';
import { siteConnection, vpnService } from '../../../dist/model/vpn.js';
import { OPENTOFU_HOME } from '../../support/clients.js';
import { culvert, start } from '../../support/culvert.js';
import { prove, reaches } from '../../support/tunnels.js';
import { PSK } from '../../support/world.js';
import { newTrunkCloud, pingFullSize } from './trunk-cloud.js';

const loginOf = ({ lab, dir }) => ({
  PATH: process.env.PATH,
  HOME: dir,
  OS_CLIENT_CONFIG_FILE: join(lab.stateDir, 'clouds.yaml'),
  OS_CLOUD: 'culvert',
});

test('three customers on one trunk, and a service that is made again with its address', async () => {
  const cloud = await newTrunkCloud({ provider: 'ovn' });
  const { api } = cloud;
  await cloud.addCustomers();
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  await reaches('host-a', peer.host).toBe(1);
  await prove(cloud, peer);
  await pingFullSize('host-b', '198.51.100.1');
  await cloud.expectLansApart();
  expect(await cloud.answeredTags(20, [[], [20], [30], [0, 20], [30, 20]])).toEqual([[20]]);
  // Open vSwitch takes a frame whose outer tag is only a priority for the untagged network's, whatever follows.
  expect(await cloud.answeredTags('none', [[], [20], [0, 20], [20, 0]])).toEqual([[], [0, 20]]);

  const localnet = `provnet-${cloud.wan.id}`;
  await cloud.nbctl('set', 'Logical_Switch_Port', localnet, 'tag=30', 'tag_request=30');
  await expect.poll(() => cloud.nbctl('get', 'Logical_Switch_Port', localnet, 'tag', 'tag_request')).toBe('10\n10');

  const keyFile = join(cloud.dir, 'key');
  writeFileSync(keyFile, PSK);
  const connect = (address) =>
    culvert(
      [
        ...['connect', 'branch', '--router', cloud.site.routerId, '--external-ip', address, '--psk-file', keyFile],
        ...['--peer', peer.address, '--peer-cidr', peer.cidr, '--wait', '120', '--json'],
        ...['--encryption', 'aes-256', '--hash', 'sha256', '--group', 'group14'],
      ],
      { env: loginOf(cloud) },
    );
  const address = '198.51.100.77';
  expect(await connect(address)).toMatchObject({ status: 1, stderr: expect.stringContaining(`not ${address}`) });
  await peer.configure(cloud.farSide(peer, { gateway: address }));
  // The peer is set up once. The second service has a new port, with a new MAC.
  let ids = [connection.id, cloud.site.service.id];
  for (let round = 0; round < 2; round++) {
    await api.remove(siteConnection, ids[0]);
    await api.remove(vpnService, ids[1]);
    const { status, stdout, stderr } = await connect(address);
    expect(status, stderr).toBe(0);
    const { id, vpnservice_id } = await api.show(siteConnection, JSON.parse(stdout).id);
    ids = [id, vpnservice_id];
    expect(await api.show(vpnService, vpnservice_id)).toMatchObject({ external_v4_ip: address });
    await reaches('host-a', peer.host).toBe(1);
    await prove(cloud, peer);
  }
});

test('OpenTofu makes provider networks with segments, and then plans no change', async () => {
  const cloud = await newTrunkCloud({ provider: 'ovn', hosts: 1 });
  const work = join(cloud.dir, 'opentofu');
  cpSync('examples/opentofu/provider-networks/main.tf', join(work, 'main.tf'));
  const tofu = async (...args) => {
    const env = { ...loginOf(cloud), TF_VAR_physical_network: 'trunk' };
    const running = start(join(OPENTOFU_HOME, 'bin/tofu'), [`-chdir=${work}`, ...args, '-no-color'], { env });
    const { status, stdout, stderr } = await running.done;
    expect(status, stdout + stderr).toBe(0);
    return stdout;
  };
  await tofu('init', `-plugin-dir=${join(OPENTOFU_HOME, 'providers')}`);
  await tofu('apply', '-auto-approve', '-input=false');
  expect(await tofu('plan', '-detailed-exitcode', '-input=false')).toContain('No changes');
  expect(await cloud.api.list(network, 'name=acme&name=globex&name=public&sort_key=name&sort_dir=asc')).toMatchObject([
    { 'provider:network_type': 'vlan', 'provider:segmentation_id': 101 },
    { 'provider:network_type': 'vlan', 'provider:segmentation_id': 102 },
    { 'provider:network_type': 'flat', 'provider:physical_network': 'trunk', 'router:external': true },
  ]);
  await tofu('destroy', '-auto-approve', '-input=false');
  expect(await cloud.api.list(network)).toMatchObject([{ id: cloud.wan.id }]);
});
