// Takes about 2 s.
import { expect, test } from 'vitest';
import { ping, Topology } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';

test("the lab's ping counts a reply that is slow, and none that is dropped", async () => {
  const topology = new Topology();
  await topology.addBridges(['br-a']);
  await topology.addHost('near', [{ bridge: 'br-a', addresses: ['10.0.0.1/24'] }], []);
  await topology.addHost('far', [{ bridge: 'br-a', addresses: ['10.0.0.2/24'] }], []);
  const shape = (settings) => run('ip', `netns exec far tc qdisc replace dev eth0 root ${settings}`.split(' '));
  expect(await ping('near', '10.0.0.2', 1, 10)).toEqual({ sent: 1, received: 1 });

  // The first reply passes at once, and the others 200 ms apart.
  await shape('tbf rate 4kbit burst 120 limit 10000');
  expect(await ping('near', '10.0.0.2', 3, 10)).toEqual({ sent: 3, received: 3 });
  await shape('pfifo limit 0');
  expect(await ping('near', '10.0.0.2', 3, 0.3)).toEqual({ sent: 3, received: 0 });
});
