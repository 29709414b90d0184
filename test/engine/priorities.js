// Two connections to one prefix, each with a priority.
import { expect, onTestFinished } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { ip, listLinks } from '../../dist/linux/ip.js';
import { processesIn } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { startPing } from '../support/ping.js';
import { test } from './cases.js';
import { until } from './rig.js';

export const SITE = '10.100.0.0/24';
export const SERVER = '10.100.0.1';
/** Well before the periodic check, which would move the traffic too. */
const SOON = { timeout: 20_000, interval: 200 };

/** Gives the far end the address that both answer for. Returns how to count the pings that it has answered. */
export async function joinSite({ namespace }) {
  await ip(namespace, [['address', 'replace', `${SERVER}/32`, 'dev', 'lo']]);
  return async () => {
    const [names, values] = (await run('sh', ['-c', 'grep ^Icmp: /proc/net/snmp'], { namespace })).split('\n');
    return Number(values.split(' ')[names.split(' ').indexOf('InEchos')]);
  };
}

async function farEnd(rig, connection, farChanges) {
  const peer = await rig.peer();
  const echoes = await joinSite(peer);
  onTestFinished(() => ip(peer.namespace, [['address', 'delete', `${SERVER}/32`, 'dev', 'lo']]));
  await peer.configure(rig.farSide(peer, {}, { children: [[SITE, '10.1.0.0/24']], ...farChanges }));
  const made = await rig.connect(peer, { peerCidrs: [SITE], connection });
  return { peer, echoes, ...made };
}

/** Which of the far ends get the LAN's pings. */
async function carriers(...ends) {
  const before = await Promise.all(ends.map(({ echoes }) => echoes()));
  expect((await ping('host-a', SERVER, 2, 20)).received).toBe(2);
  const after = await Promise.all(ends.map(({ echoes }) => echoes()));
  return ends.filter((_, index) => after[index] > before[index]).map(({ id }) => id);
}

const isStandby = async (rig, connection) => (await rig.world.diagnose(connection)).standby;

async function answersBy({ peer }) {
  const output = await run('ping', ['-nc1', '-W20', '-I', SERVER, '10.1.0.10'], { namespace: peer.namespace });
  return output.includes('1 received');
}

/** All that tunnels with devices add to a namespace. */
async function additions({ namespace: name, host }) {
  const namespace = host?.machine.labNameOf(name) ?? name;
  const rules = await Promise.all(['-4', '-6'].map((family) => run('ip', [family, 'rule'], { namespace })));
  return {
    links: (await listLinks(namespace)).map((link) => link.name).filter((link) => /^(ipsec|culvert)/.test(link)),
    rules,
    hasTable: (await run('nft', ['list', 'tables'], { namespace })).includes('culvert_device'),
    daemons: (await processesIn(namespace, ['charon'])).length,
  };
}

export function priorityTests(rig) {
  test('Priority: the standby stays up and takes over, and going back to the preferred one loses no packet', async () => {
    const standby = await farEnd(rig, { priority: 20 });
    // The far end calls, so our SA is there before its own.
    const preferred = await farEnd(rig, { priority: 10, initiator: 'response-only' });
    await rig.active(standby);
    await rig.reaches('host-a', SERVER);
    expect([await carriers(preferred, standby), await isStandby(rig, standby)]).toEqual([[standby.id], false]);
    await rig.applied(preferred);
    const spis = (await standby.peer.negotiated())[0].spis;

    const capture = await rig.world.capture();
    for (const round of [1, 2]) {
      const [traffic, before] = [await startPing('host-a', SERVER), await preferred.echoes()];
      await preferred.peer.initiate();
      await until('traffic by the preferred one', async () => (await preferred.echoes()) > before + 5);
      expect((await traffic.stop()).lost, `round ${round}`).toEqual([]);
      await rig.active(preferred);
      expect(await carriers(preferred, standby)).toEqual([preferred.id]);
      expect([await isStandby(rig, preferred), await isStandby(rig, standby)]).toEqual([false, true]);
      expect([await answersBy(standby), await answersBy(preferred)]).toEqual([true, true]);

      await preferred.peer.hangUp();
      await until('the standby to take over', async () => !(await isStandby(rig, standby)));
      expect(await carriers(preferred, standby)).toEqual([standby.id]);
    }
    expect((await capture.stop()).clear).toEqual([]);
    expect((await standby.peer.negotiated()).map((child) => child.spis)).toEqual([spis]);
    // The alert for a connection goes by its status.
    const { events, status, last_failure } = await rig.world.diagnose(standby);
    expect([status, last_failure, events.filter(({ kind }) => /down/.test(kind))]).toEqual(['ACTIVE', null, []]);
  });

  test('Priority: one without comes last, a wrong key on a standby shows, and a device goes with its priority', async () => {
    const plain = await farEnd(rig, {});
    await rig.active(plain);
    const before = await additions(rig);
    const preferred = await farEnd(rig, { priority: 10 });
    const wrong = await farEnd(rig, { priority: 20 }, { psk: 'another key' });
    await rig.active(preferred);
    await rig.down(wrong, 'authentication_failed');
    // With Libreswan, traffic moves only after a second.
    await expect.poll(() => carriers(plain, preferred, wrong), SOON).toEqual([preferred.id]);
    expect([await isStandby(rig, plain), await answersBy(plain)]).toEqual([true, true]);

    // A new agent takes over every daemon, and ends that of a connection that it no longer has.
    const spis = (await preferred.peer.negotiated())[0].spis;
    const traffic = await startPing('host-a', SERVER);
    await rig.killAgent();
    await rig.startAgent();
    await until('the new agent', () => isStandby(rig, plain).catch(() => false));
    await rig.remove(wrong);
    const links = rig.esp === 'kernel' ? 1 : 2;
    const tunnelLinks = async () => (await additions(rig)).links.filter((name) => name.startsWith('ipsec'));
    await until('a device to go', tunnelLinks, (names) => names.length === links);
    expect((await traffic.stop()).lost).toEqual([]);
    expect((await preferred.peer.negotiated()).map((child) => child.spis)).toEqual([spis]);

    const { routerId } = rig.world.site;
    const [agent] = (await rig.api.request('GET', `routers/${routerId}/vpn-agents`)).agents;
    const { packets_out } = await rig.world.diagnose(preferred);
    await rig.api.request('PUT', `agents/${agent.id}/vpn-routers/${routerId}/restart-daemon`);
    const renewed = (children) => children.length === 1 && children[0].spis.join() !== spis.join();
    await until('a new SA', () => preferred.peer.negotiated(), renewed);
    await until('the standby to be back', () => isStandby(rig, plain));
    await expect.poll(() => carriers(plain, preferred), SOON).toEqual([preferred.id]);
    expect(packets_out).toBeGreaterThan(5);
    expect((await rig.world.diagnose(preferred)).packets_out).toBeGreaterThanOrEqual(packets_out + 2);

    await rig.api.update(siteConnection, preferred.id, { priority: null });
    await rig.down(preferred, 'shadowed');
    await rig.remove(preferred);
    // Under OVN the device has brought a source address, which stays for as long as an SA may use it.
    if (rig.provider === 'ovn') await rig.api.request('PUT', `${siteConnection.path}/${plain.id}/reset`);
    await expect.poll(() => additions(rig), { timeout: 60_000, interval: 200 }).toEqual(before);
    expect(await carriers(plain, preferred)).toEqual([plain.id]);
  });

  if (rig.esp === 'kernel') return;
  test('Priority: with ESP in user space, a peer address that is not its own is refused by name', async () => {
    const peer = await rig.peer();
    await rig.tunnel(peer);
    const any = { priority: 5, initiator: 'response-only', peer_id: 'any.example' };
    for (const desired of [{ connection: { priority: 5 } }, { peerAddress: '%any', connection: any }]) {
      const refused = await rig.down(await rig.connect(peer, { peerCidrs: [SITE], ...desired }), 'unsupported_on_host');
      expect(refused.status_detail).toMatch(/priority needs a peer_address/);
    }
    const capture = await rig.world.capture();
    expect((await ping('host-a', SERVER, 2, 0.3)).received).toBe(0);
    await rig.reaches('host-a', peer.host);
    expect((await capture.stop()).clear).toEqual([]);
  });
}
