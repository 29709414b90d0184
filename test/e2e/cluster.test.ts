// Two servers on one MariaDB and one RabbitMQ.
// Takes about 130 s.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Client } from '../../dist/client/api-client.js';
import { createNet, createRouter, prepareConnection } from '../../dist/lab/provisioning.js';
import { port } from '../../dist/model/network.js';
import { ikePolicy, siteConnection, vpnService } from '../../dist/model/vpn.js';
import { scratchDir } from '../support/api.js';
import { audit } from '../support/audit.js';
import { culvert } from '../support/culvert.js';
import { startPing } from '../support/ping.js';
import { startProxy } from '../support/proxy.js';
import { newCloud, reaches, spisOf } from '../support/tunnels.js';
import { PSK } from '../support/world.js';

const CLUSTER = { provider: 'ovn', cluster: true };
const NOTIFICATIONS = 'notifications.info';
const outcomeOf = (request) =>
  request.then(
    () => 'done',
    (error) => error.type ?? error.message,
  );
const converged = (cloud) => expect.poll(() => audit(cloud)).toEqual([]);

describe.each(['on', 'off'])('with innodb_snapshot_isolation %s', (setting) => {
  test('services that race leave one gateway or none, and 200 ports made at once get 200 addresses', async () => {
    const cloud = await newCloud({ ...CLUSTER, mariadbFlags: [`--innodb-snapshot-isolation=${setting}`] });
    const via = (index) => cloud.lab.admin(index % 2);
    const times = (count, work) => Promise.all(Array.from({ length: count }, (_, index) => work(via(index))));
    const lan = await createNet(cloud.api, {}, ['10.1.0.0/24']);
    const router_id = await createRouter(cloud.api, cloud.wan.id, lan.subnetIds);

    const services = await times(4, (api) => api.create(vpnService, { router_id }));
    expect(new Set(services.map((service) => service.external_v4_ip))).toEqual(new Set(['198.51.100.3']));
    expect(await cloud.api.list(port, 'device_owner=network:vpn_router_gateway')).toHaveLength(1);
    await Promise.all(services.slice(1).map(({ id }, index) => via(index).remove(vpnService, id)));

    let [service] = services;
    const desired = await prepareConnection(
      cloud.api,
      { ...lan, service },
      { peerAddress: '203.0.113.2', peerCidrs: ['10.2.0.0/24'], psk: PSK },
    );
    for (let round = 0; round < 10; round++) {
      // The last service is deleted while another is made, and then while it is given a connection.
      [service] = await Promise.all([
        via(round).create(vpnService, { router_id }),
        via(round + 1).remove(vpnService, service.id),
      ]);
      const [gateway, ...more] = await cloud.api.list(port, 'device_owner=network:vpn_router_gateway');
      expect([gateway.fixed_ips[0].ip_address, more]).toEqual([service.external_v4_ip, []]);
      const outcomes = await Promise.all([
        outcomeOf(via(round).create(siteConnection, { ...desired, vpnservice_id: service.id })),
        outcomeOf(via(round + 1).remove(vpnService, service.id)),
      ]);
      expect([
        ['done', 'VPNServiceInUse'],
        ['VPNServiceNotFound', 'done'],
      ]).toContainEqual(outcomes);
      for (const { id } of await cloud.api.list(siteConnection)) await cloud.api.remove(siteConnection, id);
      if (outcomes[1] === 'done') service = await cloud.api.create(vpnService, { router_id });
    }

    const ports = await times(200, (api) => api.create(port, { network_id: lan.id }));
    expect(new Set(ports.map((each) => each.fixed_ips[0].ip_address)).size).toBe(200);
    await converged(cloud);
  });
});

test('a server that is killed at any step of a create or a delete leaks nothing, once the other has converged', async () => {
  const proxy = await startProxy(3306);
  const cloud = await newCloud({
    ...CLUSTER,
    config: `[database]\nconnection = mysql://culvert@127.0.0.1:${proxy.port}/culvert\n`,
  });
  const { lab } = cloud;
  const lan = await createNet(cloud.api, {}, ['10.1.0.0/24']);
  const router_id = await createRouter(cloud.api, cloud.wan.id, lan.subnetIds);
  const desired = await prepareConnection(
    cloud.api,
    { ...lan, service: {} },
    { peerAddress: '203.0.113.2', peerCidrs: ['10.2.0.0/24'], psk: PSK },
  );
  const first = async (resource) => (await cloud.api.list(resource))[0]?.id;
  const operations = [
    [vpnService, 1, (api) => api.create(vpnService, { router_id })],
    [
      siteConnection,
      1,
      async (api) => api.create(siteConnection, { ...desired, vpnservice_id: await first(vpnService) }),
    ],
    [siteConnection, 0, async (api) => api.remove(siteConnection, await first(siteConnection))],
    [vpnService, 0, async (api) => api.remove(vpnService, await first(vpnService))],
  ];
  // All the statements of a request are one transaction, so these are the steps between which anything differs.
  const steps = [
    { name: 'in the transaction', committed: false, at: (text) => text.includes('insert into `outbox`') },
    { name: 'at the commit', committed: true, pass: true, at: (text, wrote) => wrote && text.endsWith('commit') },
    {
      name: 'before writing to OVN',
      committed: true,
      at: (text, _, done) => done && text.includes('from networks where id in'),
    },
    {
      name: 'after writing to OVN',
      committed: true,
      at: (text, _, done) => done && text.includes('delete from `outbox`'),
    },
  ];

  for (const step of steps) {
    for (const [resource, count, operate] of operations) {
      await expect.poll(() => cloud.leader()).toBeDefined();
      const victim = cloud.leader();
      const [api, survivor] = [victim, lab.servers.find((server) => server !== victim)].map(
        ({ url }) => new Client(url, lab.adminToken),
      );
      cloud.api = survivor;
      let done = false;
      let killed = false;
      proxy.inspect = (text, memory) => {
        const now = !killed && step.at(text, memory.wrote === step, done);
        if (text.includes('insert into `outbox`')) memory.wrote = step;
        if (/(commit|rollback)$/.test(text) && memory.wrote === step) [done, memory.wrote] = [true, undefined];
        if (now) killed = process.kill(victim.service.pid, 'SIGKILL');
        return !now || step.pass === true;
      };
      await outcomeOf(operate(api));
      await victim.service.ended();
      await expect
        .poll(() => survivor.list(resource), { message: step.name })
        .toHaveLength(step.committed ? count : 1 - count);
      await converged(cloud);
      if (!step.committed) await operate(survivor);
      await victim.service.start();
    }
  }
});

test('the cluster rides out bad messages, and an absent database or broker, without losing a packet', async () => {
  const cloud = await newCloud({ ...CLUSTER, config: '[oslo_messaging_notifications]\ndriver = messagingv2\n' });
  const { api, lab } = cloud;
  await cloud.addOverlay(lab.hosts[1]);
  const { routerId } = await cloud.addSite();
  const [host] = await cloud.hostsOf();
  const [peer, late] = [await cloud.addPeer(2), await cloud.addPeer(3)];
  const connection = await cloud.tunnelTo(peer);
  await reaches('host-a', peer.host).toBe(1);
  const spis = spisOf(await peer.children());
  const traffic = await startPing('host-a', peer.host);
  const pids = () => [...lab.servers.map(({ service }) => service.pid), host.agent.pid];
  const running = pids();

  const { channel } = await cloud.tapBus();
  const oslo = (message) =>
    JSON.stringify({ 'oslo.version': '2.0', 'oslo.message': JSON.stringify({ version: '1.0', ...message }) });
  const bad = (method) => [
    '{not json',
    '[]',
    oslo({ method: 'no_such_method', args: {} }),
    oslo({ method, args: { router: { id: '../x' }, router_id: routerId } }),
  ];
  for (const [topic, method] of [
    ['ipsec_driver', 'update_status'],
    [`ipsec_agent.${host.name}`, 'vpnservice_updated'],
  ]) {
    for (const body of bad(method))
      channel.publish('neutron', topic, Buffer.from(body), { contentType: 'application/json' });
  }
  const complaints = (...services) =>
    services
      .flatMap(({ log }) => log.split('\n'))
      .filter((line) => /"(warn|error)".*(Dropped a message|A message on \S+ failed)/.test(line)).length;
  await expect
    .poll(() => [complaints(host.agent), complaints(...lab.servers.map(({ service }) => service))])
    .toEqual([4, 4]);

  // A database that is dead, and one that hangs.
  for (const [away, back] of [
    [() => lab.mariadb.kill(), () => lab.mariadb.start()],
    [() => process.kill(lab.mariadb.pid, 'SIGSTOP'), () => process.kill(lab.mariadb.pid, 'SIGCONT')],
  ]) {
    await away();
    const requests = Array.from({ length: 40 }, (_, index) =>
      index % 2 ? api.list(ikePolicy) : api.create(ikePolicy, {}),
    );
    expect(new Set(await Promise.all(requests.map(outcomeOf)))).toEqual(new Set(['ServiceUnavailable']));
    expect((await fetch(`${lab.servers[1].url}/healthz`)).status).toBe(503);
    await back();
    await expect.poll(() => outcomeOf(api.create(ikePolicy, {}))).toBe('done');
  }

  await lab.rabbit.kill();
  await late.configure(cloud.farSide(late));
  const waiting = await cloud.connect(late);
  await expect.poll(() => cloud.northbound('Logical_Router_Static_Route', 'ip_prefix')).toContain(late.cidr);
  expect(await late.children()).toEqual([]);
  await lab.rabbit.start();
  await cloud.active(waiting);
  await reaches('host-a', late.host).toBe(1);
  const listener = (await cloud.tapBus()).channel;
  let notifications = '';
  await expect.poll(() => outcomeOf(cloud.tapBus().then((tap) => tap.channel.checkQueue(NOTIFICATIONS)))).toBe('done');
  await listener.consume(NOTIFICATIONS, ({ content }) => (notifications += `${content}\n`), { noAck: true });
  await expect.poll(() => notifications).toMatch(new RegExp(`ipsec_site_connection.create.end.*${waiting.id}`));
  expect(notifications).not.toContain(PSK);

  expect([(await traffic.stop()).lost, spisOf(await peer.children()), pids()]).toEqual([[], spis, running]);
  expect(await api.show(siteConnection, connection.id)).toEqual(connection);
});

test('a server or an agent that is set up wrongly says why, and doctor and token work on a cluster', async () => {
  const { lab } = await newCloud({ ...CLUSTER, hosts: 1 });
  const attempt = async (args, settings = '', base = [lab.configFile]) => {
    const dir = scratchDir();
    writeFileSync(join(dir, 'more.conf'), settings);
    const files = [...base, join(dir, 'more.conf')].flatMap((file) => ['--config-file', file]);
    const { status, stdout, stderr } = await culvert([
      args[0],
      ...files,
      '--state-dir',
      dir,
      '--listen',
      '127.0.0.1:0',
      ...args.slice(1),
    ]);
    expect(stdout + stderr).not.toMatch(/hunter2|^\s+at /m);
    return `${status} ${stdout}${stderr}`;
  };
  const key = `[culvert]\npsk_key_file = ${lab.stateDir}/psk.key\n`;
  for (const [args, settings, advice, base] of [
    [['server'], '', /needs transport_url and \[database\] connection/, []],
    [['agent'], '', /needs transport_url/, []],
    [['up'], '', /Remove transport_url/],
    [['server'], '', /psk\.key is missing.*Copy it/],
    [['server', '--provider', 'l3'], key, /Give --provider ovn/],
    [
      ['server'],
      '[culvert]\nstartup_timeout = 0.5\n[database]\nconnection = mysql://culvert:hunter2@127.0.0.1:1/culvert',
      /Cannot open the database.*ECONNREFUSED/,
    ],
    [
      ['server'],
      '[database]\nconnection = postgresql://culvert:hunter2@127.0.0.1/culvert',
      /more\.conf:2.*expected mysql:/,
    ],
    [['server'], `${key}[ovn]\novn_sb_connection = ssl:127.0.0.1:1`, /ovn_sb_private_key/],
    [['server'], '[database]\nconnection = mysql://culvert@127.0.0.1/nothing', /Unknown database/],
    [
      ['server'],
      `${key}startup_timeout = 0.5\n[ovn]\novn_sb_connection = tcp:127.0.0.1:1`,
      /ECONNREFUSED.*ovn_sb_connection/,
    ],
    [['agent', '--bridge-mapping', 'a:br-a'], '', /ovn-bridge-mappings/],
    [
      ['doctor'],
      '[DEFAULT]\ntransport_url = rabbit://culvert:hunter2@100.127.0.254/',
      /fail {2}RabbitMQ.*transport_url/,
    ],
    [
      ['doctor', '--for', 'agent'],
      `[ovs]\novsdb_connection = unix:${scratchDir()}/none`,
      /fail {2}Open vSwitch.*ovsdb_connection/,
    ],
  ]) {
    expect(await attempt(args, settings, base)).toMatch(new RegExp(`^1 .*${advice.source}`, 's'));
  }
  expect(await attempt(['doctor'], key)).toMatch(/^0 .*MariaDB answers.*RabbitMQ answers.*northbound.*southbound/s);
  const [, token] = /^0 (\w+)\n$/.exec(await attempt(['token', '--project', 'acme', '--role', 'member']));
  expect(await new Client(lab.servers[1].url, token).create(ikePolicy, {})).toMatchObject({ project_id: 'acme' });
});
