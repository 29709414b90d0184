// A service and its first connection on OVN, MariaDB and RabbitMQ. Requests go to the two servers in turn.
// Each round starts with a router that has no gateway port for tunnels, no transit network and no namespace.
import { createRouter, prepareConnection } from '../dist/lab/tenancy.js';
import { ping } from '../dist/lab/topology.js';
import { siteConnection, vpnService } from '../dist/model/vpn.js';
import { waitFor } from '../dist/runtime/wait.js';
import { audit } from '../test/support/audit.js';
import { Cloud } from '../test/support/cloud.js';
import { PSK } from '../test/support/world.js';
import { report, rounds } from './figures.js';

const cloud = new Cloud({ provider: 'ovn', cluster: true });
try {
  await cloud.start();
  const subnetIds = await cloud.addOverlay(cloud.lab.hosts[1], 'host-a', ['10.1.0.']);
  const router_id = await createRouter(cloud.api, cloud.wan.id, subnetIds);
  const peer = await cloud.addPeer(2);
  await peer.configure(cloud.farSide(peer, { gateway: '198.51.100.3' }));
  const wish = { peerAddress: peer.address, peerCidrs: [peer.cidr], psk: PSK };
  const attributes = await prepareConnection(cloud.api, { subnetIds, service: {} }, wish);

  const times = await rounds(30, async (round) => {
    const api = cloud.lab.admin(round % 2);
    const start = performance.now();
    const service = await api.create(vpnService, { router_id });
    const served = performance.now();
    const { id } = await api.create(siteConnection, { ...attributes, vpnservice_id: service.id });
    await api.connectionBecomes(id, { status: 'ACTIVE' });
    const active = performance.now();
    await waitFor('a ping', async () => (await ping('host-a', peer.host, 1, 0.05)).received === 1, {
      timeoutMs: 10_000,
      everyMs: 0,
    });
    const passing = performance.now();
    await api.remove(siteConnection, id);
    await api.remove(vpnService, service.id);
    await waitFor('everything to go', async () => (await audit(cloud)).length === 0, { timeoutMs: 10_000 });
    return [served - start, active - served, passing - served];
  });
  ['POST of a service', 'POST of a first connection to ACTIVE', 'the same, to a ping from another chassis'].forEach(
    (what, index) => {
      report(
        `Cluster: ${what}`,
        times.map((each) => each[index]),
      );
    },
  );
} finally {
  await cloud.destroy();
}
