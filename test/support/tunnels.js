// What tunnel tests share that needs the test runner.
import { expect, onTestFailed, onTestFinished } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { Cloud } from './cloud.js';
import { World } from './world.js';

/** New connections show DOWN after one second rather than ten. */
const QUICK = '[culvert]\npending_timeout = 1\n';

export function cleanUpAfterTest(world) {
  let story = '';
  onTestFailed(() => console.error(story));
  onTestFinished(async () => {
    story = [world.story(), ...world.peers.map((peer) => peer.log.slice(-3000))].join('\n---\n');
    await world.destroy();
  });
  return world;
}

export async function newWorld(config = '') {
  return cleanUpAfterTest(await World.create(QUICK + config));
}

/** `options` are those of a Lab, and `agents`: how many to start. */
export function newCloud({ config = '', agents, ...options }) {
  return cleanUpAfterTest(new Cloud({ ...options, config: QUICK + config })).start(agents);
}

/** Waits until a ping gets through, as the first may be spent on finding a neighbour. */
export const reaches = (from, to) => expect.poll(async () => (await ping(from, to, 1, 0.3)).received);

export const spisOf = (children) => children.map((child) => `${child['spi-in']}/${child['spi-out']}`).sort();

/** Proves a tunnel three ways: the same SAs on both gateways, a ping, and only ESP on the wire. */
export async function prove(world, peer, { from = 'host-a', to = peer.host } = {}) {
  await expect
    .poll(async () => {
      const theirs = (await peer.children()).map((child) => `${child['spi-out']}/${child['spi-in']}`);
      const ours = spisOf(await world.children());
      return theirs.length > 0 && theirs.every((spis) => ours.includes(spis));
    })
    .toBe(true);
  const capture = await world.capture();
  const result = await ping(from, to, 3, 10);
  const { esp, clear } = await capture.stop();
  expect(result).toEqual({ sent: 3, received: 3 });
  expect(clear).toEqual([]);
  expect(esp).toBeGreaterThanOrEqual(6);
}

/** What reaches the Internet in clear when `from` pings `to`, which must not answer. */
export async function leakOf(world, from, to) {
  const capture = await world.capture();
  const { received } = await ping(from, to, 3, 0.3);
  const { clear } = await capture.stop();
  expect(received).toBe(0);
  return clear;
}
