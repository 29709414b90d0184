// How soon one tunnel's faults show and heal, on OVN, MariaDB and RabbitMQ. Gaps are those of a ping every 10 ms.
import { setTimeout as sleep } from 'node:timers/promises';
import { siteConnection } from '../dist/model/vpn.js';
import { ViciClient } from '../dist/wire/vici/client.js';
import { Cloud } from '../test/support/cloud.js';
import { Stream } from '../test/support/stream.js';
import { report, rounds, timed } from './figures.js';

const cloud = new Cloud({ provider: 'ovn', cluster: true, hosts: 3, gateway: 3 });
let stream;
try {
  await cloud.start(2);
  const { api, lab } = cloud;
  await cloud.addOverlay(lab.hosts[2]);
  const { routerId } = await cloud.addSite();
  const peer = await cloud.addPeer(2);
  await peer.configure(cloud.farSide(peer));

  // The peer opens and closes the tunnel. A second listener on the daemon notes when it says so.
  const passive = await cloud.connect(peer, { connection: { initiator: 'response-only' } });
  await cloud.down(passive, 'waiting_for_peer');
  const vici = await ViciClient.connect(cloud.routerFile(lab.hosts[0], routerId, 'ike/charon.vici'), {
    timeoutMs: 5000,
    onLost() {},
  });
  let eventAt;
  await vici.subscribe('child-updown', () => (eventAt = performance.now()));
  const shown = await rounds(30, async (round) => {
    const [status, ...command] =
      round % 2 ? ['DOWN', '--terminate', '--ike', 'c0'] : ['ACTIVE', '--initiate', '--child', 'c0-0'];
    const [seenAt] = await Promise.all([
      api.connectionBecomes(passive.id, { status }).then(() => performance.now()),
      peer.command(...command),
    ]);
    return seenAt - eventAt;
  });
  report('Daemon event to the API', shown);
  vici.close();
  await api.remove(siteConnection, passive.id);

  for (const version of [2, 1]) {
    const connection = await cloud.tunnelTo(
      peer,
      { ike: { ike_version: `v${version}` }, connection: { dpd: { interval: 2, timeout: 6 } } },
      { version },
    );
    const times = await rounds(5, async (round) => {
      // Cuts fall at different points between two probes.
      await sleep(round * 450);
      await cloud.setLink(false);
      const time = await timed(() => cloud.down(connection, 'peer_unreachable'));
      await cloud.setLink(true);
      await cloud.active(connection);
      return time;
    });
    report(`Peer cut to DOWN, IKEv${version}, DPD interval 2 s and timeout 6 s`, times);
    await api.remove(siteConnection, connection.id);
  }

  const connection = await cloud.tunnelTo(peer);
  stream = new Stream('host-a', peer.host, 10);
  const gap = async (fault) => {
    await stream.flows(50);
    const start = Date.now();
    await fault();
    await stream.flows(50);
    return stream.longestGap(start).ms;
  };
  const kill = async () => {
    // A daemon that keeps dying within 10 s of its start is restarted only after a pause.
    await sleep(10_000);
    return gap(() => process.kill(cloud.daemonPid(lab.hosts[0]), 'SIGKILL'));
  };
  report('charon killed, gap in traffic', await rounds(5, kill));

  const agents = (await cloud.agents()).map(({ id }) => id);
  const move = async (round) => {
    await api.request('POST', `agents/${agents[1 - (round % 2)]}/vpn-routers`, {
      router_id: routerId,
      from_agent_id: agents[round % 2],
    });
    await cloud.active(connection);
  };
  report('Planned move, gap in traffic', await rounds(20, (round) => gap(() => move(round))));
} finally {
  stream?.stop();
  await cloud.destroy();
}
