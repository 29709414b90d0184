// 200 peers that call one gateway from any address. One far-end daemon plays them, each from an address of its own.
import { prepareConnection } from '../dist/lab/provisioning.js';
import { ip } from '../dist/linux/ip.js';
import { endpointGroup, siteConnection } from '../dist/model/vpn.js';
import { waitFor } from '../dist/runtime/wait.js';
import { Stream } from '../test/support/stream.js';
import { World } from '../test/support/world.js';
import { report, rounds, timed } from './figures.js';

const PEERS = 200;
const RESPONDING = { initiator: 'response-only' };

const world = await World.create();
const { api } = world;
let stream;
try {
  const [crowd, roamer] = [await world.addPeer(2), await world.addPeer(3)];
  const branches = Array.from({ length: PEERS - 1 }, (_, at) => ({
    id: `branch-${at}.example`,
    psk: `key ${at}`,
    local: `203.0.113.${10 + at}`,
    cidr: `10.200.${at}.0/24`,
  }));
  // A running daemon would miss some of so many addresses.
  await crowd.stop();
  await ip(
    crowd.namespace,
    branches.flatMap(({ local, cidr }) => [
      ['address', 'add', `${local}/24`, 'dev', 'eth0'],
      ['address', 'add', cidr.replace('0/24', '1/32'), 'dev', 'lo'],
    ]),
  );
  await crowd.start();
  const desired = { peerAddress: '%any', peerCidrs: [roamer.cidr], psk: 'roaming', subnetIds: [world.subnets.a] };
  const usual = await prepareConnection(api, world.site, {
    ...desired,
    connection: { ...RESPONDING, peer_id: 'roamer.example' },
  });
  await api.create(siteConnection, usual);
  for (const { id, psk, cidr } of branches) {
    const group = await api.create(endpointGroup, { type: 'cidr', endpoints: [cidr] });
    await api.create(siteConnection, { ...usual, peer_id: id, psk, peer_ep_group_id: group.id });
  }
  const all = (accept) => async () => (await api.list(siteConnection)).every(accept);
  await waitFor(
    'the gateway',
    all(({ observed_generation }) => observed_generation === 1),
    { timeoutMs: 120_000, everyMs: 200 },
  );
  await crowd.configure(
    ...branches.map(({ cidr, ...own }) => world.farSide(crowd, { ...own, children: [[cidr, '10.1.0.0/24']] })),
  );
  const configureRoamer = () => roamer.configure(world.farSide(roamer, { id: 'roamer.example', psk: desired.psk }));
  await configureRoamer();

  const allUp = await rounds(3, async () => {
    await Promise.all([crowd.hangUp(), roamer.hangUp()]);
    await waitFor(
      'no tunnel',
      all(({ status }) => status !== 'ACTIVE'),
      { timeoutMs: 120_000, everyMs: 200 },
    );
    return timed(async () => {
      await roamer.initiate();
      for (const at of branches.keys()) await crowd.initiate(at);
      await waitFor(
        'every tunnel',
        all(({ status }) => status === 'ACTIVE'),
        { timeoutMs: 120_000, everyMs: 100 },
      );
    });
  });
  report(`${PEERS} peers call at once, to all ACTIVE`, allUp);

  stream = new Stream('host-a', roamer.host, 10);
  const back = await rounds(10, async (round) => {
    await roamer.stop('SIGKILL');
    roamer.ownAddress = `203.0.113.${230 + round}`;
    await ip(roamer.namespace, [['address', 'add', `${roamer.ownAddress}/24`, 'dev', 'eth0']]);
    await roamer.start();
    await configureRoamer();
    return timed(() => roamer.initiate().then(() => stream.flows(1)));
  });
  report('One of them calls from a new address, to traffic', back);
} finally {
  stream?.stop();
  await world.destroy();
}
