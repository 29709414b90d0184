// From the POST of a router's first connection to ACTIVE in the API, with the peer ready.
// Each round starts with no daemon and no firewall table for the router, and polls every 5 ms.
import { existsSync } from 'node:fs';
import { prepareConnection } from '../dist/lab/provisioning.js';
import { ping } from '../dist/lab/topology.js';
import { siteConnection } from '../dist/model/vpn.js';
import { waitFor } from '../dist/runtime/wait.js';
import { PSK, World } from '../test/support/world.js';
import { report } from './figures.js';

const ROUNDS = 30;

const world = await World.create();
try {
  const peer = await world.addPeer(2);
  for (const version of [2, 1]) {
    await peer.configure(world.farSide(peer, { version }));
    const desired = { peerAddress: peer.address, peerCidrs: [peer.cidr], psk: PSK, subnetIds: [world.subnets.a] };
    const attributes = await prepareConnection(world.api, world.site, {
      ...desired,
      ike: { ike_version: `v${version}` },
    });
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      const start = performance.now();
      const { id } = await world.active(await world.api.create(siteConnection, attributes));
      times.push(performance.now() - start);
      if ((await ping('host-a', peer.host, 1)).received !== 1) throw new Error('ACTIVE, but the ping failed.');
      await world.api.remove(siteConnection, id);
      const gone = async () =>
        !existsSync(world.box.daemonFile(world.site.routerId, 'conf')) && (await peer.children()).length === 0;
      await waitFor('the daemon to go', gone, { timeoutMs: 10_000 });
    }
    report(`One box, IKEv${version}: POST of a first connection to ACTIVE`, times);
  }
} finally {
  await world.destroy();
}
