// Routers move between hosts: by themselves when an agent dies, and when an operator says so.
// Takes about 120 s.
import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { createSite } from '../../dist/lab/provisioning.js';
import { port } from '../../dist/model/network.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { audit } from '../support/audit.js';
import { culvert } from '../support/culvert.js';
import { startProxy } from '../support/proxy.js';
import { leakOf, newCloud, prove, reaches } from '../support/tunnels.js';

/** The tunnel starts on the first host. The third has the tenant's machine, and no agent. */
async function newSite(settings, cluster = true) {
  const cloud = await newCloud({
    provider: 'ovn',
    cluster,
    hosts: 3,
    gateway: 3,
    agents: 2,
    config: `[DEFAULT]\nagent_down_time = 2\n${settings}`,
  });
  await cloud.addOverlay(cloud.lab.hosts[2]);
  await cloud.addSite();
  const peer = await cloud.addPeer(2);
  const connection = await cloud.tunnelTo(peer);
  expect(await cloud.hostsOf()).toEqual([cloud.lab.hosts[0]]);
  const isOn = async (host) => {
    await expect.poll(() => cloud.hostsOf()).toEqual([host]);
    await cloud.active(connection);
    await reaches('host-a', peer.host).toBe(1);
  };
  return { cloud, peer, connection, isOn };
}

const FAILOVER = 'allow_automatic_vpnagent_failover = true\n';

describe('scenario 4: an agent dies', () => {
  test('and its routers move to another; a host that comes back removes what has moved', async () => {
    const { cloud, peer, connection, isOn } = await newSite(FAILOVER);
    const { api, lab } = cloud;
    const { routerId } = cloud.site;
    const [first, second] = lab.hosts;
    const bus = await cloud.tapBus();

    // It is the holder of the northbound lock that watches, and the other server takes over from it.
    const leader = cloud.leader();
    await leader.service.kill();
    await leader.service.start();
    await lab.crash(first);
    await isOn(second);
    expect([
      /An agent is dead/.test(cloud.leader().service.said),
      /An agent is dead/.test(leader.service.said),
    ]).toEqual([true, false]);
    expect(bus.filter(({ method }) => /_agent$/.test(method))).toEqual([
      {
        kind: 'cast',
        topic: `ipsec_agent.${first.name}`,
        method: 'vpnservice_removed_from_agent',
        args: { router_id: routerId },
      },
      {
        kind: 'call',
        topic: `ipsec_agent.${second.name}`,
        method: 'vpnservice_added_to_agent',
        args: { router_ids: [routerId], revisions: [expect.any(Number)] },
      },
    ]);
    const ports = await api.list(port, `name=vpn-gw-${routerId}&name=vpn-ns-${routerId}`);
    expect(ports.map((each) => each['binding:host_id'])).toEqual([second.name, second.name]);
    expect(await api.show(vpnService, cloud.site.service.id)).toMatchObject({ external_v4_ip: cloud.gateway });
    const { status_history } = await api.request('GET', `${siteConnection.path}/${connection.id}/status-history`);
    expect(status_history.map((each) => each.status_reason)).toContain('agent_unreachable');
    await prove(cloud, peer);

    await lab.boot(first);
    await expect.poll(() => audit(cloud)).toEqual([]);
    await expect.poll(() => cloud.agents('alive=true')).toHaveLength(2);

    // A host that is only cut off goes on running its daemon, and ends it once it hears.
    await second.machine.setConnected(false);
    await isOn(first);
    expect(second.machine.namespaces()).toEqual([`qvpn-${routerId}`]);
    await second.machine.setConnected(true);
    await expect.poll(() => audit(cloud)).toEqual([]);
    await reaches('host-a', peer.host).toBe(1);
    await prove(cloud, peer);
  });

  test('and after two failed calls its router is unhosted, until an agent syncs', async () => {
    const { cloud, peer, connection, isOn } = await newSite(FAILOVER);
    const { lab } = cloud;
    const [first, second] = lab.hosts;

    // The second agent stays alive in OVN, but cannot be called.
    const bus = await cloud.tapBus();
    await cloud.block(second, 5672);
    await lab.crash(first);
    await cloud.down(connection, 'unscheduled');
    expect(await cloud.hostsOf()).toEqual([]);
    expect(bus.filter(({ method }) => method === 'vpnservice_added_to_agent')).toHaveLength(2);
    expect(cloud.leader().service.log).toContain('RouterReschedulingFailed');
    expect(await leakOf(cloud, 'host-a', peer.host)).toEqual([]);

    await second.agent.kill();
    await cloud.unblock(second);
    await second.agent.start();
    await isOn(second);
  });

  test('and without the option its routers stay, until an operator moves them', async () => {
    const { cloud, connection, isOn } = await newSite('', false);
    const { api, lab } = cloud;
    const { routerId } = cloud.site;
    const [first, second] = lab.hosts;
    const [one, two] = [(await cloud.agentOn(first)).id, (await cloud.agentOn(second)).id];

    // A dead host's connections go DOWN, though its tunnels still run.
    await lab.crash(first);
    await cloud.down(connection, 'agent_unreachable');
    await cloud.pings(2);
    expect(await cloud.hostsOf()).toEqual([first]);
    await lab.boot(first);
    await isOn(first);

    await lab.crash(first);
    await cloud.down(connection, 'agent_unreachable');
    await api.request('DELETE', `agents/${one}/vpn-routers/${routerId}`);
    await expect(api.request('POST', `agents/${one}/vpn-routers`, { router_id: routerId })).rejects.toMatchObject({
      type: 'InvalidVPNAgent',
    });
    await api.request('POST', `agents/${two}/vpn-routers`, { router_id: routerId });
    await isOn(second);

    await lab.boot(first);
    await expect.poll(async () => (await cloud.agentOn(first)).alive).toBe(true);
    await lab.crash(second);
    await cloud.down(connection, 'agent_unreachable');
    expect((await culvert(['drain', second.name, '--state-dir', lab.stateDir])).stdout).toMatch(/done.* with 1 ACTIVE/);
    await isOn(first);
  });
});

test("a router that went away and came back behind its agent's back renegotiates, as the peer has dropped its SAs", async () => {
  const { cloud, peer, isOn } = await newSite('agent_down_time = 75', false);
  const [first, second] = cloud.lab.hosts;
  const [one, two] = [(await cloud.agentOn(first)).id, (await cloud.agentOn(second)).id];
  const move = (from_agent_id, to) =>
    cloud.api.request('POST', `agents/${to}/vpn-routers`, { router_id: cloud.site.routerId, from_agent_id });
  await first.agent.kill();
  await move(one, two);
  await isOn(second);
  await move(two, one);
  await first.agent.start();
  await isOn(first);
  await prove(cloud, peer);
});

test('an agent that has lost only its broker counts as dead, and so does a lock holder that has lost its database', async () => {
  const proxy = await startProxy(3306);
  const database = `[database]\nconnection = mysql://culvert@127.0.0.1:${proxy.port}/culvert\n`;
  const { cloud, isOn } = await newSite(
    `${FAILOVER}${database}[oslo_messaging_rabbit]\nheartbeat_timeout_threshold = 2\n`,
  );
  const { lab } = cloud;

  // The other server starts again, with a way to the database that does not lead through the proxy.
  const leader = cloud.leader();
  const other = lab.servers.find((server) => server !== leader);
  writeFileSync(lab.configFile, readFileSync(lab.configFile, 'utf8').replace(database, ''));
  await other.service.kill();
  await other.service.start();
  cloud.api = lab.admin(lab.servers.indexOf(other));
  proxy.inspect = () => false;
  await expect.poll(() => cloud.leader()).toBe(other);
  await leader.service.kill();

  await cloud.block(lab.hosts[0], 5672);
  await isOn(lab.hosts[1]);
});

test('an agent that comes back under another host name keeps its routers', async () => {
  const { cloud, peer, connection } = await newSite('', false);
  const [host] = cloud.lab.hosts;
  const { id } = await cloud.agentOn(host);
  await host.agent.stop();
  writeFileSync(
    host.configFile,
    readFileSync(host.configFile, 'utf8').replace(`host = ${host.name}`, 'host = renamed'),
  );
  await host.agent.start();
  await expect
    .poll(async () => (await cloud.api.request('GET', `routers/${cloud.site.routerId}/vpn-agents`)).agents)
    .toMatchObject([{ id, host: 'renamed' }]);
  await cloud.update(connection, { admin_state_up: false });
  await cloud.down(connection, 'admin_disabled');
  await cloud.active(await cloud.update(connection, { admin_state_up: true }));
  await reaches('host-a', peer.host).toBe(1);
});

test('no router moves while northd or the southbound database is down, or every agent is', async () => {
  const { cloud, connection, isOn } = await newSite(FAILOVER, false);
  const { lab } = cloud;
  const { northd, southbound } = lab.ovn;
  for (const service of [northd, southbound]) {
    await service.kill();
    await cloud.pings(4);
    await service.start();
    await cloud.pings(4);
  }
  expect(await cloud.api.show(siteConnection, connection.id)).toMatchObject({ status: 'ACTIVE' });
  expect(lab.servers[0].service.log).not.toContain('An agent is dead');

  // Killed together, the spare might answer one ping more, and be given the router.
  await lab.hosts[1].agent.kill();
  await expect.poll(async () => (await cloud.agentOn(lab.hosts[1])).alive).toBe(false);
  await lab.hosts[0].agent.kill();
  await cloud.down(connection, 'agent_unreachable');
  await lab.servers[0].service.says(/Most agents look dead/);
  await lab.hosts[0].agent.start();
  await isOn(lab.hosts[0]);
  expect(lab.servers[0].service.log.match(/Router placed/g)).toHaveLength(1);
});

describe.each(['ovn', 'l3'])('under %s', (provider) => {
  test('drain empties a host and rebalance evens the load out, with a dry run first', async () => {
    const cloud = await newCloud({ provider });
    const { api, lab } = cloud;
    const [first, second] = lab.hosts;
    await cloud.addLans();
    await cloud.addSite();
    const peer = await cloud.addPeer(2);
    const connection = await cloud.tunnelTo(peer);
    for (const name of ['b', 'c', 'd']) await createSite(api, name, cloud.wan.id, []);
    const command = (...args) => culvert([...args, '--state-dir', lab.stateDir]);
    const loads = async () =>
      Promise.all(
        (await cloud.agents()).map(
          async ({ id }) => (await api.request('GET', `agents/${id}/vpn-routers`)).routers.length,
        ),
      );
    const enable = async (host, admin_state_up) =>
      api.request('PUT', `agents/${(await cloud.agentOn(host)).id}`, { agent: { admin_state_up } });

    expect((await command('drain', first.name, '--dry-run')).stdout).toMatch(
      /^(Would move router \S+ from vpn-host-1 to vpn-host-2\n){2}$/,
    );
    expect([await loads(), await cloud.agents('admin_state_up=false')]).toEqual([[2, 2], []]);

    expect(await command('drain', first.name)).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/\[1\/2\].*done.*\[2\/2\].*done.*is empty/s),
    });
    expect([await loads(), (await api.show(siteConnection, connection.id)).status]).toEqual([[0, 4], 'ACTIVE']);
    await expect.poll(() => first.machine.namespaces()).toEqual([]);
    await reaches('host-a', peer.host).toBe(1);

    expect(await command('drain', second.name)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('Nothing was changed'),
    });
    expect(await command('drain', 'nowhere')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('There are: vpn-host-1'),
    });
    expect(await command('rebalance', '--url', 'http://127.0.0.1:1')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('Cannot reach'),
    });
    expect((await command('rebalance')).stdout).toContain('as evenly');
    await enable(first, true);
    expect((await command('rebalance', '--dry-run')).stdout.match(/Would move/g)).toHaveLength(2);
    expect([(await command('rebalance')).status, await loads()]).toEqual([0, [2, 2]]);
    await reaches('host-a', peer.host).toBe(1);

    // A tunnel that does not come back stops the drain.
    const [host] = await cloud.hostsOf();
    await cloud.setLink(false);
    expect(await command('drain', host.name, '--timeout', '0.5')).toMatchObject({
      status: 1,
      stdout: expect.stringContaining(`still DOWN after 0.5 s: ${connection.id}`),
    });
  });
});
