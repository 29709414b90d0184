// What a change costs under a ping every 10 ms in each direction, on one box.
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection } from '../dist/model/vpn.js';
import { waitFor } from '../dist/runtime/wait.js';
import { farSettings, USUAL } from '../test/engine/algorithms.js';
import { Stream } from '../test/support/stream.js';
import { World } from '../test/support/world.js';
import { report, rounds } from './figures.js';

const ROUNDS = 20;
const EITHER = 'aes256-sha256-modp2048,aes128-sha256-modp2048';
const LAN = '10.1.0.0/24';

const world = await World.create();
const { api } = world;
let streams = [];
try {
  const peer = await world.addPeer(2);
  const flows = () => Promise.all(streams.map((stream) => stream.flows(40)));
  const spis = async () => (await world.children()).map((child) => child['spi-in']);

  for (const ike_version of ['v2', 'v1']) {
    const children = [peer.cidr, '10.2.1.0/24'].map((cidr) => [cidr, LAN]);
    const far = { ...farSettings({ ike_version }), ike: EITHER, esp: EITHER, children };
    const giveFarEnd = (psk) => peer.configure(world.farSide(peer, { ...far, psk }));
    const connection = await world.tunnelTo(peer, { ike: { ike_version } }, far);
    const path = `${siteConnection.path}/${connection.id}`;
    const change = async (attributes) => {
      const { generation } = await world.update(connection, attributes);
      await api.connectionBecomes(connection.id, { status: 'ACTIVE', observed_generation: generation });
    };
    const replacing = async (act) => {
      const old = await spis();
      await act();
      await waitFor('new SAs', async () => (await spis()).every((spi) => !old.includes(spi)), { timeoutMs: 60_000 });
    };
    streams = [new Stream('host-a', peer.host, 10), new Stream('host-2', '10.1.0.10', 10)];
    const countLoss = async (title, act) => {
      const lost = await rounds(ROUNDS, async (round) => {
        await flows();
        const from = streams.map(({ replies }) => replies.length - 1);
        await act(round);
        await flows();
        return streams.reduce((sum, stream, index) => sum + stream.lostSince(from[index]), 0);
      });
      const total = lost.reduce((sum, each) => sum + each);
      console.log(
        `IKE${ike_version}, ${title}: ${total} pings lost in ${ROUNDS} changes, at most ${Math.max(...lost)} in one`,
      );
    };

    await countLoss('both policies', async (round) => {
      const algorithms = { ...USUAL, encryption_algorithm: round % 2 ? 'aes-256' : 'aes-128' };
      const ikepolicy_id = (await api.create(ikePolicy, { ...algorithms, ike_version })).id;
      const ipsecpolicy_id = (await api.create(ipsecPolicy, algorithms)).id;
      await replacing(() => api.request('PUT', `${path}/policies`, { ikepolicy_id, ipsecpolicy_id }));
    });
    const wider = await api.create(endpointGroup, { type: 'cidr', endpoints: children.map(([cidr]) => cidr) });
    await countLoss('a subnet added and removed', async () => {
      for (const peer_ep_group_id of [wider.id, connection.peer_ep_group_id]) await change({ peer_ep_group_id });
    });
    await countLoss('a key rotated while the peer keeps its SA', async (round) => {
      const psk = `key ${round}`;
      await change({ next_psk: psk });
      await giveFarEnd(psk);
      await replacing(() => change({ psk, next_psk: null }));
    });
    const gaps = await rounds(ROUNDS, async (round) => {
      const [psk, since] = [`next key ${round}`, Date.now()];
      await change({ next_psk: psk });
      await giveFarEnd(psk);
      await peer.hangUp();
      await peer.initiate();
      await flows();
      await change({ psk, next_psk: null });
      return streams[0].longestGap(since).ms;
    });
    report(`IKE${ike_version}, the peer renegotiates with the next key, gap in traffic`, gaps);

    for (const stream of streams) stream.stop();
    await api.remove(siteConnection, connection.id);
    await peer.hangUp();
  }
} finally {
  for (const stream of streams) stream.stop();
  await world.destroy();
}
