// Takes about 40 s.
// Each reason is provoked, and `culvert explain` names it and the step at which it stands.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createNet } from '../../dist/lab/provisioning.js';
import { ping } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';
import { REASON_DETAILS } from '../../dist/model/status.js';
import { Rig, until } from '../engine/rig.js';
import { peerWith } from '../engine/routed.js';
import { scratchDir } from '../support/api.js';
import { commandsOf } from '../support/tenant.js';

const rig = new Rig({ provider: 'ovn', esp: 'userspace', engines: ['strongswan'] });
beforeAll(() => rig.start());
afterEach(() => rig.clear());
afterAll(() => rig.destroy());

const explain = ({ id }, ...flags) => commandsOf(rig.world).run('explain', id, ...flags);

const withFarSide = (mistake, desired) => async (peer) => {
  await peer.configure(rig.farSide(peer, desired, mistake));
  return rig.connect(peer, desired);
};

/** By reason: the step that is named, and what provokes it. */
const FAULTS = {
  // First, while the router has no ports on the switch.
  negotiating: [
    'The peer answers',
    async (peer) => {
      const { pid } = rig.host.chassis.controller;
      process.kill(pid, 'SIGSTOP');
      onTestFinished(() => void process.kill(pid, 'SIGCONT'));
      return withFarSide({})(peer);
    },
  ],
  admin_disabled: ['are enabled', (peer) => rig.connect(peer, { connection: { admin_state_up: false } })],
  waiting_for_peer: ['The peer answers', (peer) => rig.connect(peer, { connection: { initiator: 'response-only' } })],
  peer_unreachable: ['The peer answers', (peer) => rig.connect(peer, { peerAddress: '203.0.113.99' })],
  peer_unresolvable: [
    'address is known',
    async (peer) => {
      const hosts = join(scratchDir(), 'hosts');
      writeFileSync(hosts, '203.0.113.99 gw.example\n');
      // Only the server, which shares the sandbox's mounts, knows the name.
      await run('mount', ['-n', '--bind', hosts, '/etc/hosts']);
      const connection = await rig.connect(peer, { connection: { peer_address: 'gw.example' } });
      await run('umount', ['-n', '/etc/hosts']);
      return connection;
    },
  ],
  authentication_failed: ['identity and key', withFarSide({ psk: 'another key' })],
  identity_mismatch: ['identity and key', withFarSide({ id: 'stranger.example' }, { ike: { ike_version: 'v1' } })],
  proposal_mismatch: ['share algorithms', withFarSide({ ike: 'aes128-sha512-modp2048' })],
  selector_mismatch: ['every pair', withFarSide({ children: [['10.99.0.0/24', '10.1.0.0/24']] })],
  bgp_down: [
    'BGP session',
    async () => {
      const [edge] = (await rig.routedSite()).edges;
      return peerWith(rig, edge, { fields: { peer_asn: 64_999 } });
    },
  ],
  shadowed: [
    'older connection',
    async (peer) => {
      await rig.tunnel(peer);
      return rig.connect(await rig.peer(), { peerCidrs: [peer.cidr] });
    },
  ],
  address_conflict: ['local subnet', (peer) => rig.connect(peer, { peerCidrs: ['169.254.0.0/29'] })],
  unsupported_on_host: ['can run', (peer) => rig.connect(peer, { ipsec: { transform_protocol: 'ah' } })],
  daemon_failed: [
    'daemon runs',
    async (peer) => {
      const folder = join(rig.daemonFile('conf'), '..');
      await until('the last daemon to go', () => rig.daemonPid() === undefined);
      const connection = await rig.tunnel(peer);
      // It cannot be started again while its settings cannot be written.
      rmSync(rig.daemonFile('conf'));
      mkdirSync(rig.daemonFile('conf'));
      onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
      process.kill(rig.daemonPid(), 'SIGKILL');
      return connection;
    },
  ],
  unscheduled: [
    'has a host',
    async (peer) => {
      const connection = await rig.tunnel(peer);
      const path = `agents/${(await rig.world.agentOn(rig.host)).id}`;
      const router_id = rig.world.site.routerId;
      await rig.api.request('PUT', path, { agent: { admin_state_up: false } });
      await rig.api.request('DELETE', `${path}/vpn-routers/${router_id}`);
      onTestFinished(async () => {
        await rig.api.request('PUT', path, { agent: { admin_state_up: true } });
        if ((await rig.world.hostsOf()).length === 0)
          await rig.api.request('POST', `${path}/vpn-routers`, { router_id });
      });
      return connection;
    },
  ],
  agent_unreachable: [
    'agent answers',
    async (peer) => {
      const connection = await rig.tunnel(peer);
      await rig.killAgent();
      return connection;
    },
  ],
};

test('every reason has a fault here, but for the one that needs Neutron and those of certificates', () => {
  // test/engine/certificates.js provokes these, for each engine.
  const reasons = Object.keys(REASON_DETAILS).filter((reason) => !reason.includes('_certificate_'));
  expect([...Object.keys(FAULTS), 'not_routed'].sort()).toEqual(reasons.sort());
});

test.each(Object.entries(FAULTS))('explain names %s', async (reason, [step, provoke]) => {
  const connection = await provoke(await rig.peer());
  const isNamed = ({ steps }) => steps.some((each) => each.reason === reason && each.title.includes(step));
  await until(reason, () => rig.world.diagnose(connection), isNamed);
  // A failure that is tried again and again has moments in which it is being negotiated.
  const { status, stdout } = await until(
    'explain',
    () => explain(connection),
    (it) => it.stdout.includes(`\n${reason}: `),
  );
  expect(status).toBe(2);
  expect(stdout).toMatch(
    new RegExp(`\\n\\n(ok .*\\n)*(BROKEN|WAITING) .*${step}.*\\n(- .*\\n)*\\n${reason}: \\w.*\\.\\n`),
  );
});

test('explain warns while a subnet is attached over the peer CIDR, and the tunnel is back when it has gone', async () => {
  const peer = await rig.peer();
  const connection = await rig.tunnel(peer);
  const [subnet_id] = (await createNet(rig.api, {}, [peer.cidr])).subnetIds;
  const act = (action) => rig.api.request('PUT', `routers/${rig.world.site.routerId}/${action}`, { subnet_id });
  await act('add_router_interface');
  expect(await explain(connection)).toMatchObject({
    status: 2,
    stdout: expect.stringMatching(new RegExp(`is DOWN.*\\nWarning: The peer CIDR ${peer.cidr} is within`, 's')),
  });
  await act('remove_router_interface');
  await rig.active(connection);
  await rig.reaches('host-a', peer.host);
  expect((await explain(connection)).stdout).not.toContain('Warning');
});

test('explain passes a tunnel that is up, and warns when its traffic goes only one way', async () => {
  const peer = await rig.peer();
  const connection = await rig.tunnel(peer);
  const says = (text) =>
    until(
      text,
      () => explain(connection),
      ({ stdout }) => stdout.includes(text),
    );
  expect((await says('carried no packet yet')).status).toBe(0);
  // A machine that is not there would make the peer answer "host unreachable" through the tunnel.
  const silent = peer.host.replace(/10$/, '99');
  await run('ip', ['route', 'add', 'blackhole', silent], { namespace: peer.namespace });
  const { steps } = await until(
    'a packet',
    () => ping('host-a', silent, 1, 0.1).then(() => rig.world.diagnose(connection)),
    ({ packets_out }) => packets_out > 0,
  );
  expect(steps.at(-1)).toMatchObject({ outcome: 'warning' });
  await rig.reaches('host-a', peer.host);
  const { status, stdout } = await explain(connection);
  expect([status, stdout.match(/^ok /gm).length]).toEqual([0, 13]);
  expect(stdout).toMatch(/IKEv2 +198\.51\.100\.\d+ to 203\.0\.113\.\d+, .*AES_CBC_256.*rekey in \d+ min/);
});
