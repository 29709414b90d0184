// The life of a VPN under OVN, on MariaDB and RabbitMQ with two servers.
// Takes about 25 s.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FEATURES } from '../../dist/contract/features.js';
import { createRouter, createSite, prepareConnection } from '../../dist/lab/provisioning.js';
import { isAlive } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { network, port, router, subnet } from '../../dist/model/network.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { VERSION } from '../../dist/runtime/version.js';
import { audit } from '../support/audit.js';
import { start } from '../support/culvert.js';
import { newCloud, prove, reaches } from '../support/tunnels.js';
import { PSK, transfer } from '../support/world.js';

const CLUSTER = { provider: 'ovn', cluster: true };
const refusal = (status, type) => ({ status, type });
const sentTo = (bus, { name }) => bus.filter(({ topic }) => topic === `ipsec_agent.${name}`);

test('scenario 1: a service and a connection are created, until the tunnel is ACTIVE', async () => {
  const cloud = await newCloud({ ...CLUSTER, agents: 0 });
  const { api, lab } = cloud;
  const [first, second] = lab.hosts;
  const bus = await cloud.tapBus();
  const subnetIds = await cloud.addOverlay(second);
  const routerId = await createRouter(api, cloud.wan.id, subnetIds);

  // With no live agent, the service is refused and stays in ERROR. It can be deleted, and takes no connection.
  expect(await cloud.agents('agent_type=VPN Agent')).toEqual([]);
  for (const name of ['orphan', 'patient']) {
    await expect(api.create(vpnService, { name, router_id: routerId })).rejects.toMatchObject(
      refusal(409, 'RouterReschedulingFailed'),
    );
  }
  const [orphan, patient] = await api.list(vpnService, 'sort_key=name&sort_dir=asc');
  expect(orphan).toMatchObject({ status: 'ERROR', external_v4_ip: null, external_v6_ip: null });
  await api.remove(vpnService, orphan.id);
  const peer = await cloud.addPeer(2);
  await expect(cloud.connect(peer, {}, { service: patient })).rejects.toMatchObject(refusal(400, 'VPNGatewayNotReady'));
  expect(await api.list(port, `name=vpn-gw-${routerId}`)).toEqual([]);

  // The service recovers when an agent appears.
  await first.agent.start();
  await expect
    .poll(() => api.show(vpnService, patient.id))
    .toMatchObject({ status: 'PENDING_CREATE', external_v4_ip: '198.51.100.3' });
  await api.remove(vpnService, patient.id);

  // With an agent, the answer has the address of a gateway port, and there is a transit network.
  const service = await api.create(vpnService, { router_id: routerId });
  cloud.use({ routerId, subnetIds, service });
  expect(service).toMatchObject({ status: 'PENDING_CREATE', external_v4_ip: '198.51.100.3' });
  const [gateway, transit] = await api.list(
    port,
    `name=vpn-gw-${routerId}&name=vpn-ns-${routerId}&sort_key=name&sort_dir=asc`,
  );
  expect([gateway, transit]).toMatchObject([
    { network_id: cloud.wan.id, device_owner: 'network:vpn_router_gateway', 'binding:host_id': first.name },
    {
      fixed_ips: [{ ip_address: '169.254.0.2' }],
      device_owner: 'network:vpn_namespace',
      'binding:host_id': first.name,
    },
  ]);
  expect(await api.list(subnet, `network_id=${transit.network_id}`)).toMatchObject([{ cidr: '169.254.0.0/28' }]);
  await expect
    .poll(() => cloud.northbound('Logical_Switch_Port', 'name', 'options'))
    .toEqual(expect.arrayContaining([gateway, transit].map(({ id }) => `${id},requested-chassis=chassis-1`)));
  await expect.poll(() => cloud.northbound('Logical_Router_Port', 'networks')).toContain('169.254.0.1/28');

  // The next router goes to the agent that has the fewest.
  await second.agent.start();
  await expect.poll(() => cloud.agents('alive=true')).toHaveLength(2);
  expect(await cloud.hostsOf((await createSite(api, 'next', cloud.wan.id, [])).routerId)).toEqual([second]);

  // A service without connections is not sent to an agent, and neither is a connection that is refused.
  const valid = await prepareConnection(api, cloud.site, {
    peerAddress: peer.address,
    peerCidrs: [peer.cidr],
    psk: PSK,
    subnetIds: [subnetIds[0]],
  });
  for (const [change, status] of [
    [{ peer_cidrs: [peer.cidr] }, 400],
    [{ dpd: { interval: 9, timeout: 9 } }, 400],
    [{ mtu: 67 }, 400],
    [{ peer_address: 'nowhere.invalid' }, 400],
    [{ ikepolicy_id: routerId }, 404],
  ]) {
    await expect(api.create(siteConnection, { ...valid, ...change })).rejects.toMatchObject({ status });
  }
  expect(bus.filter(({ topic, method }) => topic.endsWith(second.name) && method === 'vpnservice_updated')).toEqual([]);
  expect(lab.hosts.flatMap(({ machine }) => machine.namespaces())).toEqual([]);
  expect((await api.show(router, routerId)).routes).toEqual([]);

  // A valid one adds a route and is cast to the router's host, which builds the namespace and reports.
  await peer.configure(cloud.farSide(peer));
  const connection = await api.create(siteConnection, valid);
  expect(connection.status).toBe('PENDING_CREATE');
  expect((await api.show(router, routerId)).routes).toEqual([{ destination: peer.cidr, nexthop: '169.254.0.2' }]);
  await cloud.active(connection);
  expect(await api.show(vpnService, service.id)).toMatchObject({ status: 'ACTIVE' });
  expect(sentTo(bus, first)).toContainEqual(
    expect.objectContaining({
      kind: 'cast',
      method: 'vpnservice_updated',
      args: { router: { id: routerId }, revision: expect.any(Number) },
    }),
  );
  expect(bus).toContainEqual(expect.objectContaining({ kind: 'call', topic: 'ipsec_driver', method: 'update_status' }));
  await expect
    .poll(() => cloud.northbound('Logical_Router_Static_Route', 'ip_prefix', 'nexthop'))
    .toContain(`${peer.cidr},169.254.0.2`);
  const inside = (...args) => run('ip', args, { namespace: `qvpn-${routerId}` });
  expect(await inside('-br', 'address')).toMatch(
    new RegExp(`vg${gateway.id.slice(0, 12)}.* 198.51.100.3/24.*vr${transit.id.slice(0, 12)}.* 169.254.0.2/28`, 's'),
  );
  expect(await inside('route')).toContain('10.1.0.0/24 via 169.254.0.1');

  // The tenant's machine is on the other chassis.
  expect([first.machine.namespaces(), second.machine.namespaces()]).toEqual([[`qvpn-${routerId}`], []]);
  await reaches('host-a', peer.host).toBe(1);
  await prove(cloud, peer);
  expect(await transfer('host-a', 'host-2', peer.host, 5_000_000)).toBe(5_000_000);
  expect(await transfer('host-2', 'host-a', '10.1.0.10', 5_000_000)).toBe(5_000_000);
  await expect.poll(() => api.show(port, gateway.id)).toMatchObject({ status: 'ACTIVE' });
  await expect.poll(() => audit(cloud)).toEqual([]);
});

test('scenario 5: the connection and the service are deleted, and the gateway with the last', async () => {
  const cloud = await newCloud(CLUSTER);
  const { api, lab } = cloud;
  await cloud.addOverlay(lab.hosts[1]);
  const { routerId, service } = await cloud.addSite();
  const [host] = await cloud.hostsOf();
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  const sibling = await api.create(vpnService, { router_id: routerId });
  const overlapping = await cloud.connect(
    { address: '203.0.113.9', cidr: '10.9.0.0/24' },
    { peerCidrs: [peer.cidr, '10.9.0.0/24'] },
    { service: sibling },
  );
  const daemon = cloud.daemonPid(host);
  const routes = async () => (await api.show(router, routerId)).routes.map((route) => route.destination);
  const gear = async () => [
    ...(await api.list(port, `name=vpn-gw-${routerId}&name=vpn-ns-${routerId}`)),
    ...(await api.list(network, `name=vpn-transit-network-${routerId}`)),
  ];
  const [, , transit] = await gear();

  // While connections remain, nothing that they stand on can go.
  const [{ id: subnet_id }] = await api.list(subnet, `network_id=${transit.id}`);
  for (const [attempt, type] of [
    [() => api.remove(vpnService, service.id), 'VPNServiceInUse'],
    [() => api.update(router, routerId, { routes: [] }), 'RouteInUseByVPN'],
    [() => api.update(router, routerId, { external_gateway_info: null }), 'RouterInUse'],
    [
      () => api.request('PUT', `routers/${routerId}/remove_router_interface`, { subnet_id }),
      'RouterInterfaceInUseByRoute',
    ],
    [async () => api.remove(port, (await gear())[0].id), 'ServicePortInUse'],
    [() => api.remove(network, transit.id), 'NetworkInUse'],
  ]) {
    await expect(attempt()).rejects.toMatchObject(refusal(409, type));
  }

  // A connection takes with it only the routes that no other needs.
  await api.remove(siteConnection, overlapping.id);
  expect(await routes()).toEqual([peer.cidr]);
  await reaches('host-a', peer.host).toBe(1);

  // With the last connection, the agent ends the daemon and deletes the namespace.
  const bus = await cloud.tapBus();
  await api.remove(siteConnection, connection.id);
  expect(await routes()).toEqual([]);
  await expect.poll(() => host.machine.namespaces()).toEqual([]);
  await expect.poll(() => peer.children()).toEqual([]);
  expect(isAlive(daemon)).toBe(false);
  expect(sentTo(bus, host)).toContainEqual(expect.objectContaining({ kind: 'cast', method: 'vpnservice_updated' }));

  // The gateway stays for the other service, and goes with it.
  await api.remove(vpnService, service.id);
  expect(await gear()).toHaveLength(3);
  await expect.poll(() => audit(cloud)).toEqual([]);
  await api.remove(vpnService, sibling.id);
  expect([await gear(), await api.list(subnet, `id=${subnet_id}`), await cloud.hostsOf()]).toEqual([[], [], []]);
  await expect.poll(() => sentTo(bus, host).map(({ method }) => method)).toContain('vpnservice_removed_from_agent');
  await expect.poll(() => audit(cloud)).toEqual([]);
  expect(await cloud.northbound('Logical_Router_Policy', 'match')).toEqual([]);
  expect(readdirSync(join(host.machine.dir, 'state/routers'))).toEqual([]);
});

test('scenario 6: an agent starts, answers pings, and registers again when its row is made anew', async () => {
  const cloud = await newCloud({ ...CLUSTER, agents: 1, config: '[DEFAULT]\nagent_down_time = 3\n' });
  const { api, lab } = cloud;
  const [other, host] = lab.hosts;
  const key = (name) =>
    cloud
      .sbctl('--if-exists', 'get', 'Chassis_Private', 'chassis-2', `external_ids:"${name}"`)
      .then((text) => text.replaceAll('"', ''));
  const id = '411e768f-b6f3-5718-9b4a-340448a7161c';

  // A router is left without a host.
  await cloud.addOverlay(other);
  const { routerId } = await cloud.addSite();
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  await api.request('DELETE', `agents/${(await cloud.agentOn(other)).id}/vpn-routers/${routerId}`);
  await cloud.down(connection, 'unscheduled');
  await expect.poll(() => other.machine.namespaces()).toEqual([]);
  await other.agent.stop();

  // The agent starts before the southbound database, and waits for it.
  await lab.ovn.southbound.stop();
  await host.agent.launch();
  await host.agent.says(/OVN_Southbound/);
  await lab.ovn.southbound.start();

  // It takes its chassis from Open vSwitch, registers under Neutron's id, and is given the router at its first sync.
  await expect.poll(() => key('neutron:ovn-vpnagent-id')).toBe(id);
  for (const server of [0, 1]) {
    await expect
      .poll(async () => (await lab.admin(server).request('GET', `agents?id=${id}`)).agents)
      .toMatchObject([
        {
          host: host.name,
          agent_type: 'VPN Agent',
          alive: true,
          version: VERSION,
          features: FEATURES,
          configurations: { chassis_name: 'chassis-2' },
        },
      ]);
  }
  await cloud.active(connection);
  expect(await cloud.hostsOf()).toEqual([host]);
  await reaches('host-a', peer.host).toBe(1);

  // It acknowledges each nb_cfg; the agent that was stopped does not, and is dead.
  const nbCfg = Number(await cloud.nbctl('get', 'NB_Global', '.', 'nb_cfg'));
  await expect.poll(async () => Number(await key('neutron:ovn-vpnagent-sb-cfg'))).toBeGreaterThan(nbCfg + 1);
  await expect.poll(() => cloud.agents()).toMatchObject([{ alive: false }, { alive: true }]);

  // ovn-controller deletes the row as it exits, and makes a new one. The agent registers again, with a full sync.
  const row = () => cloud.sbctl('--bare', '--columns=_uuid', 'find', 'Chassis_Private', 'name=chassis-2');
  const before = await row();
  const bus = await cloud.tapBus();
  await start('ovn-appctl', [
    '-t',
    join(host.machine.dir, `ovs/ovn-controller.${host.chassis.controller.pid}.ctl`),
    'exit',
  ]).done;
  await host.chassis.controller.ended();
  expect(await row()).toBe('');
  await host.chassis.controller.start();
  await expect.poll(() => key('neutron:ovn-vpnagent-id')).toBe(id);
  expect(await row()).not.toBe(before);
  await expect
    .poll(() => bus.map(({ method, args }) => [method, args?.host]))
    .toContainEqual(['get_router_ids_on_host', host.name]);
  await cloud.active(connection);
  await reaches('host-a', peer.host).toBe(1);
});
