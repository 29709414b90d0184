import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Random } from '../chaos/random.js';
import { FakeGatewayHost, numberedSpec } from '../support/fake-gateway-host.js';

const SEEDS = 150;

/** Longer than the longest back-off. */
const SETTLE_MS = 11_000;

const FAULTS = [
  ['disk', 'hangs'],
  ['server', 'hangs'],
  ['server', 'fails'],
  ['links', 'hangs'],
  ['links', 'fails'],
  ['firewall', 'hangs'],
  ['firewall', 'fails'],
  ['ike', 'hangs'],
  ['ike', 'fails'],
];

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  // The back-off's jitter would make a seed's run differ from one time to the next.
  vi.spyOn(Math, 'random').mockReturnValue(0.5);
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** What must hold once the worker has had time, whatever is still broken. Returns the promises that applied. */
function checkSettled({ agent, faults, namespace, daemon, folder }, story) {
  const answer = agent?.answer;
  if (!answer) return [];
  const applied = [];
  if (!faults.has('firewall') && namespace?.forwarding) {
    expect(namespace.firewall, `the firewall waits for nothing else: ${story}`).toBe(answer.index);
    if (faults.get('disk') === 'hangs') applied.push('firewall with a hung disk');
    if (faults.get('ike') === 'hangs') applied.push('firewall with a hung daemon');
  }
  if (answer.tunnels.length > 0 && faults.size === 1 && faults.get('ike') === 'fails')
    expect(folder.get('desired'), `the spec is saved while the daemon fails: ${story}`).toBeTruthy();
  if (answer.tunnels.length > 0 && faults.size === 1 && faults.has('server')) {
    expect(daemon, `tunnels run without the server: ${story}`).toBe(answer.index);
    applied.push('tunnels without a server');
  }
  return applied;
}

function checkConverged({ spec, namespace, daemon, folder, agent, reported }, story) {
  if (!spec)
    return expect([namespace, daemon, folder, agent], story).toEqual([undefined, undefined, undefined, undefined]);
  expect(namespace, story).toMatchObject({ links: spec.index, firewall: spec.index, forwarding: true });
  expect(folder.get('guarded'), story).toBe(`hash ${spec.index}`);
  if (spec.tunnels.length === 0) return expect(daemon, story).toBeUndefined();
  expect(daemon, story).toBe(spec.index);
  expect(folder.get('desired'), story).toBeTruthy();
  expect(reported, story).toMatchObject({ generation: spec.index, reason: 'peer_unreachable' });
}

async function runSeed(seed, covered) {
  const random = new Random(seed);
  const host = new FakeGatewayHost(random);
  const steps = [`seed ${seed}`];
  let number = 0;
  const serve = (spec) => {
    host.spec = spec;
    host.hint();
  };
  const actions = [
    { weight: 5, name: 'change', run: () => serve(numberedSpec(++number, random.between(0, 5) > 0)) },
    { weight: 2, name: 'remove', run: () => serve(null) },
    { weight: 1, name: 'crash', run: () => host.crash() },
    { weight: 1, name: 'check', run: () => void host.agent?.worker.check(random.between(0, 1) === 1) },
    { weight: 4, name: 'repair', run: () => host.setFault(random.pick([...host.faults.keys(), 'nothing'])) },
    {
      weight: 1,
      name: 'daemon dies',
      run() {
        host.daemon = undefined;
        host.agent?.onEvent();
      },
    },
    ...FAULTS.map((fault) => ({ weight: 0.3, name: fault.join(' '), run: () => host.setFault(...fault) })),
  ];

  for (let count = 0; count < 30; count++) {
    const { name, run } = random.weighted(actions);
    run();
    // A short pause ends in the middle of a pass, so that the next action races with it.
    const pauseMs = random.pick([0, 2, 5, 9, 14, 20, 100, SETTLE_MS]);
    steps.push(`${name} (${pauseMs} ms)`);
    await vi.advanceTimersByTimeAsync(pauseMs);
    expect(host.violations, steps.join(', ')).toEqual([]);
    if (pauseMs === SETTLE_MS) for (const each of checkSettled(host, steps.join(', '))) covered.add(each);
  }
  for (const part of [...host.faults.keys()]) host.setFault(part);
  await vi.advanceTimersByTimeAsync(SETTLE_MS);
  expect(host.violations, steps.join(', ')).toEqual([]);
  checkConverged(host, steps.join(', '));
  covered.add(host.spec ? 'ends running' : 'ends removed');
  if (host.adoptions > 0) covered.add('adoption');
  vi.clearAllTimers();
}

test('the worker keeps its stages in order under faults in random order, and converges once they have passed', async () => {
  const covered = new Set();
  for (let seed = 1; seed <= SEEDS; seed++) await runSeed(seed, covered);
  expect([...covered].sort()).toEqual([
    'adoption',
    'ends removed',
    'ends running',
    'firewall with a hung daemon',
    'firewall with a hung disk',
    'tunnels without a server',
  ]);
});

test('a restarted agent runs a gateway from its saved spec while the server is unreachable', async () => {
  const host = new FakeGatewayHost(new Random(1));
  host.spec = numberedSpec(1, true);
  host.hint();
  await vi.advanceTimersByTimeAsync(SETTLE_MS);
  host.setFault('server', 'fails');
  for (const reboot of [false, true]) {
    host.daemon = undefined;
    if (reboot) host.namespace = undefined;
    host.crash();
    await vi.advanceTimersByTimeAsync(SETTLE_MS);
    expect([host.daemon, host.adoptions, host.violations]).toEqual([1, 1, []]);
  }
});
