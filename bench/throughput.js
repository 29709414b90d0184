// One TCP stream to the same peer, in turns through a router of Culvert's and through a strongSwan configured by hand.
import { waitFor } from '../dist/runtime/wait.js';
import { start } from '../test/support/culvert.js';
import { Peer } from '../test/support/peer.js';
import { PSK, World } from '../test/support/world.js';
import { percentile, rounded, rounds } from './figures.js';

/** The machine's own speed drifts by more than the difference, so rounds are short, many, and compared in pairs. */
const SECONDS = 1;
const ROUNDS = 50;
const DIRECT = { address: '198.51.100.250', cidr: '10.9.0.0/24' };

async function megabitsFrom(source, address) {
  const node = (namespace, script) => start('ip', ['netns', 'exec', namespace, process.execPath, '-e', script]);
  const receiver = node(
    'host-2',
    `net.createServer((socket) => {
       socket.resume();
       setTimeout(() => process.exit(console.log('got', socket.bytesRead)), ${1000 * SECONDS});
     }).listen(5001, () => console.log('listening'));`,
  );
  await receiver.says(/listening/);
  const sender = node(
    source,
    `const [socket, block] = [net.connect(5001, '${address}').on('error', () => undefined), Buffer.alloc(1 << 20)];
     const send = (error) => error || socket.write(block, send);
     send();`,
  );
  const [, bytes] = await receiver.says(/got (\d+)/);
  await Promise.all([sender.done, receiver.done]);
  return (8 * bytes) / SECONDS / 1e6;
}

const world = await World.create();
try {
  const { topology } = world;
  const peer = await world.addPeer(2);
  await topology.addBridges(['br-direct']);
  const links = [
    { bridge: 'br-wan', addresses: [`${DIRECT.address}/24`] },
    { bridge: 'br-direct', addresses: ['10.9.0.1/24'] },
  ];
  await topology.addRouter('direct', links, ['198.51.100.1']);
  await topology.addHost('host-direct', [{ bridge: 'br-direct', addresses: ['10.9.0.10/24'] }], ['10.9.0.1']);
  const direct = await new Peer('direct', DIRECT.address).start();
  world.peers.push(direct);
  await peer.configure(world.farSide(peer), {
    gateway: DIRECT.address,
    psk: PSK,
    children: [[peer.cidr, DIRECT.cidr]],
  });
  await direct.configure({ gateway: peer.address, psk: PSK, children: [[DIRECT.cidr, peer.cidr]] });
  await direct.initiate();
  await world.active(await world.connect(peer));
  await waitFor('both tunnels', async () => (await peer.negotiated()).length === 2, { timeoutMs: 60_000 });

  const pairs = await rounds(ROUNDS, async (round) => {
    const pair = [];
    for (const side of round % 2 ? [1, 0] : [0, 1])
      pair[side] = await megabitsFrom(['host-a', 'host-direct'][side], peer.host);
    return pair;
  });
  for (const [index, name] of ['Through Culvert', 'Through strongSwan alone'].entries()) {
    const rates = pairs.map((pair) => pair[index]);
    const [least, median, most] = [0, 0.5, 1].map((share) => rounded(percentile(rates, share)));
    console.log(`${name}: median ${median} Mbit/s, from ${least} to ${most}`);
  }
  const shares = pairs.map(([ours, direct]) => (100 * ours) / direct);
  const [low, median, high] = [0.25, 0.5, 0.75].map((share) => rounded(percentile(shares, share)));
  console.log(`Culvert's share of the other in a round: median ${median}%, quartiles ${low}% and ${high}%`);
} finally {
  await world.destroy();
}
