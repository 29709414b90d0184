// Takes a stage from every state to every other on the real kernel, in seeded random order.
import { expect } from 'vitest';
import { run } from '../../dist/linux/run.js';
import { Random } from '../chaos/random.js';

/**
 * After each `set`, the host must be as `set` of that state leaves it when there was nothing before.
 *
 * `newStage` stands for a new agent. `set(stage, state, verify)` returns the applied hash, if the stage has one.
 * `observe` describes the host. Returns how often a new agent adopted the work of the last.
 */
export async function walkStates({ seed, states, newStage, set, observe, remove = (stage) => stage.remove() }) {
  const random = new Random(seed);
  const names = Object.keys(states);
  const nothing = await observe();
  const expected = new Map();
  let stage = newStage();
  let last;
  let adoptions = 0;

  const removeAll = async (path) => {
    await remove(stage);
    last = undefined;
    expect(await observe(), `remove after ${path}`).toEqual(nothing);
  };
  const restart = () => {
    stage.detach();
    stage = newStage();
  };
  const goTo = async (name, verify, path) => {
    last = { name, hash: await set(stage, states[name], verify) };
    await expect.poll(observe, { message: path, timeout: 20_000 }).toEqual(expected.get(name));
  };

  for (const name of names) {
    await set(stage, states[name], true);
    expected.set(name, await observe());
    await removeAll(name);
    restart();
  }
  const distinct = new Set([nothing, ...expected.values()].map((each) => JSON.stringify(each)));
  expect(distinct.size, 'the states must differ, or the walk proves little').toBeGreaterThanOrEqual(names.length);

  // Each takes the stage from the state `from`, and says whether the next `set` has to verify.
  const interludes = {
    nothing: async () => false,
    'the periodic check': async () => true,
    'a restart': async () => {
      restart();
      const adopted = await stage.adopt(states[last.name], last.hash);
      if (adopted) adoptions += 1;
      return !adopted;
    },
  };
  const pairs = random.shuffled(names.flatMap((from) => names.map((to) => [from, to])));
  while (pairs.length > 0) {
    // Going on from where the last pair ended saves a step.
    const [[from, to]] = pairs.splice(
      Math.max(
        pairs.findIndex(([first]) => first === last?.name),
        0,
      ),
      1,
    );
    if (last?.name !== from) await goTo(from, last === undefined, `${last?.name ?? 'nothing'} to ${from}`);
    const [interlude, pass] = random.pick(Object.entries(interludes));
    await goTo(to, await pass(), `${from} to ${to}, with ${interlude} in between`);
    if (pairs.length > 0 && random.between(1, 6) > 1) continue;
    if (random.between(0, 1) === 1) restart();
    await removeAll(to);
  }
  stage.detach();
  return adoptions;
}

/**
 * The chains of a namespace's nftables tables, with their rules. A chain that a table no longer needs stays, empty and
 * with no effect, so empty ones are left out.
 */
export async function chainsIn(namespace) {
  const text = await run('nft', ['--stateless', 'list', 'ruleset'], { namespace });
  const chains = {};
  for (const [, table, body] of text.matchAll(/^table (.+) \{\n([\s\S]*?)^\}/gm)) {
    chains[table] = {};
    for (const [, chain, lines] of body.matchAll(/^\tchain (\S+) \{\n([\s\S]*?)^\t\}/gm))
      if (lines.replace(/^\t\ttype .*\n/, '') !== '') chains[table][chain] = lines.trim().split(/\n\s*/);
  }
  return chains;
}

/** For IPv4 and IPv6. */
export async function forwardingIn(namespace) {
  const script = 'cd /proc/sys/net && cat ipv4/ip_forward ipv6/conf/all/forwarding';
  return (await run('sh', ['-c', script], { namespace })).trim().split('\n').map(Number);
}
