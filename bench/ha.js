// The primary of an HA router loses power, on MariaDB and RabbitMQ, with the default ha_vrrp_advert_int of 2 s.
// The takeover is when keepalived on the backup says MASTER. Traffic is a ping every 10 ms.
import { statSync } from 'node:fs';
import { Cloud } from '../test/support/cloud.js';
import { Stream } from '../test/support/stream.js';
import { report, rounds } from './figures.js';

const cloud = new Cloud({ provider: 'l3', cluster: true });
let stream;
try {
  await cloud.start();
  const { lab } = cloud;
  await cloud.addLans();
  const { routerId } = await cloud.addSite({ ha: true });
  const peer = await cloud.addPeer(2);
  await cloud.tunnelTo(peer);
  stream = new Stream('host-a', peer.host, 10);

  const times = await rounds(5, async () => {
    await stream.flows(300);
    const [primary, backup] = lab.hosts.toSorted((a, b) => !cloud.daemonPid(a) - !cloud.daemonPid(b));
    const start = Date.now();
    await lab.crash(primary);
    await stream.flows();
    const takeoverAt = statSync(cloud.routerFile(backup, routerId, 'vrrp/keepalived.state')).mtimeMs;
    await lab.boot(primary);
    await primary.agent.says(/Started keepalived/);
    return [takeoverAt - start, stream.longestGap(start).endedAt - takeoverAt];
  });
  report(
    'HA primary lost, to the VRRP takeover',
    times.map(([takeover]) => takeover),
  );
  report(
    'From the takeover to traffic',
    times.map(([, traffic]) => traffic),
  );
} finally {
  stream?.stop();
  await cloud.destroy();
}
