// What the tests of the agent swap share.
import { join } from 'node:path';
import { waitFor } from '../../../dist/runtime/wait.js';
import { Stream } from '../../support/stream.js';
import { PATIENT } from './stock.js';

/** `culvert agent --stock-server` on host `n`, from the stock agent's file, with a second one if `config` is given. */
export async function startAgent(stock, n, config) {
  const files = [
    join(stock.dir, 'etc', `agent${n}.conf`),
    ...(config ? [stock.write(`culvert${n}.conf`, config)] : []),
  ];
  const flags = files.flatMap((file) => ['--config-file', file]);
  const agent = await stock.spawnCulvert(`host${n}`, `culvert${n}`, 'agent', '--stock-server', ...flags);
  await agent.says(/Synced with the server/);
  return agent;
}

/** Has the agent hand its routers back, and waits until it has ended. */
export async function handBack(agent) {
  await agent.stop('USR2');
  await agent.says(/Handed back/);
}

/** The names of the IKE daemons' processes in a namespace of a node, by pid. */
export async function daemonsIn(stock, node, namespace) {
  const list = 'for pid in $(ip netns pids "$0"); do echo $pid $(cat /proc/$pid/comm); done';
  const text = await stock.run(node, 'sh', '-c', list, namespace);
  return Object.fromEntries([...text.matchAll(/^(\d+) (starter|charon)$/gm)].map((match) => match.slice(1)));
}

/** A ping from a site's machine to the host behind a far end, once it flows. */
export async function pingAcross(site, peer) {
  const stream = new Stream(site.machine.namespace, peer.host, 50);
  await stream.flows(3, PATIENT.timeoutMs).catch((error) => {
    stream.stop();
    throw error;
  });
  return stream;
}

/** Does `step`, waits for traffic, and prints the longest gap in it. */
export async function reportGap(what, stream, step) {
  const since = Date.now();
  await step();
  await stream.flows(20, PATIENT.timeoutMs);
  console.log(`Traffic gap, ${what}: ${(stream.longestGap(since).ms / 1000).toFixed(2)} s`);
}

/** The SPIs of a far end's child SAs, once it has any. */
export function spisOf(peer) {
  const spis = async () => (await peer.children()).map((child) => child['spi-in']).sort();
  return waitFor('a child SA', () => spis().then((list) => list.length > 0 && list), PATIENT);
}
