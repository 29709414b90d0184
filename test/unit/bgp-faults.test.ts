// What a connection with BGP must not do to the rest of its router.
import { afterEach, expect, test, vi } from 'vitest';
import { insideRules, subnetOverInside } from '../../src/agent/firewall/inside.js';
import { Bird } from '../../src/agent/routing/bird/daemon.js';
import { SessionStates } from '../../src/agent/routing/session-states.js';
import { BgpStage } from '../../src/agent/routing/stage.js';
import { Twin } from '../../src/agent/routing/twin/twin.js';
import { GatewayFiles } from '../../src/agent/stage/gateway-files.js';
import { REPLACING } from '../../src/model/status.js';
import { withBgp } from '../support/tunnel.js';

afterEach(() => vi.restoreAllMocks());

const LAYOUT = { namespace: 'gateway', inside: [], attached: ['10.1.0.0/24'], outside: ['198.51.100.2'] };

test("inside addresses on an HA router's VRRP link stop the tunnel, and not the election", () => {
  const connection = withBgp('a', 192);
  const onLink = (vrrpLink) => ({ ...LAYOUT, vrrpLink });
  const [same, other] = [onLink('169.254.192.0/29'), onLink('169.254.192.8/29')];
  expect(subnetOverInside(connection, same)).toBe('169.254.192.0/29');
  expect(insideRules([connection], same).prerouting).toEqual([]);
  expect(subnetOverInside(connection, other)).toBeUndefined();
  expect(insideRules([connection], other).prerouting).not.toEqual([]);
});

test('while BIRD fails, traffic stays with the tunnels whose routes the kernel has, and avoids the others', async () => {
  const onEvent = vi.fn();
  const files = new GatewayFiles('/nonexistent', 'router');
  const stage = new BgpStage({ routerId: 'router', files, log: { warn() {} }, onEvent }, LAYOUT.namespace);
  const set = (...tunnels) => {
    const states = new Map(tunnels.map(({ id }) => [id, { status: 'ACTIVE' }]));
    const ike = { states, recheckInMs: 1000 };
    return stage.set({ tunnels, routing: {} }, { links: { layout: LAYOUT }, ike, withdrawals: new Map() });
  };
  vi.spyOn(Twin.prototype, 'remove').mockResolvedValue();
  vi.spyOn(Bird.prototype, 'converge')
    .mockResolvedValueOnce({ sessions: new Map([['a', { state: 'established', changedAt: 0, learned: 1 }]]) })
    .mockRejectedValue(new Error('It does not start.'));
  await set(withBgp('a', 1));
  expect([[...stage.withoutRoutes], onEvent.mock.calls.length]).toEqual([[], 0]);
  await set(withBgp('a', 1), withBgp('b', 2));
  expect([[...stage.withoutRoutes], onEvent.mock.calls.length]).toEqual([['b'], 1]);
});

test('why a session ended gives way to the silence that follows, and a mismatch stays', () => {
  const detailsOf = (lastError) => {
    const states = new SessionStates();
    const session = { connectionId: 'a', peerAddress: '169.254.1.1', peer_asn: 1 };
    const seen = new Map([['a', { state: 'connect', lastError, learned: 0 }]]);
    const at = (now) => states.decide([session], seen, new Set(['a']), undefined, now).states.get('a').down.detail;
    return [0, 10_000, 30_000].map(at).slice(1);
  };
  const matching = (...patterns) => patterns.map((each) => expect.stringMatching(each));
  expect(detailsOf('BGP Error: Hold timer expired')).toEqual(matching(/fallen silent/, /check .*inside addresses/));
  expect(detailsOf('BGP Error: Bad peer AS')).toEqual(matching(/not AS 1/, /not AS 1/));
});

test.each([
  ['a pass has', true],
  ['no pass has', false],
])('a session that was closed for a change waits for the new SA, if %s seen it closed', async (_, seen) => {
  const files = new GatewayFiles('/nonexistent', 'router');
  const stage = new BgpStage({ routerId: 'router', files, log: { warn() {} }, onEvent() {} }, LAYOUT.namespace);
  vi.spyOn(Twin.prototype, 'remove').mockResolvedValue();
  vi.spyOn(Bird.prototype, 'disable').mockResolvedValue();
  vi.spyOn(Bird.prototype, 'passwordFaults').mockResolvedValue();
  const converge = vi.spyOn(Bird.prototype, 'converge').mockResolvedValue({ sessions: new Map() });
  const [tunnels, active] = [[withBgp('a', 1), withBgp('b', 2)], { status: 'ACTIVE' }];
  const steps = (step) => new Map(step && [['a', step]]);
  const sessionsAfter = async (state, step) => {
    const states = new Map(Object.entries({ a: state, b: active }));
    const ike = { states, activeSas: [{ connectionId: 'a' }, { connectionId: 'b' }], recheckInMs: 1000 };
    await stage.set({ tunnels, routing: {} }, { links: { layout: LAYOUT }, ike, withdrawals: steps(step) });
    return converge.mock.lastCall[0].map(({ connectionId }) => connectionId);
  };
  expect(await sessionsAfter(active, 'draining')).toEqual(['a', 'b']);
  stage.closeWithdrawn(steps('closed'));
  if (seen) expect(await sessionsAfter(active, 'closed')).toEqual(['b']);
  for (const _pass of [1, 2]) expect(await sessionsAfter(REPLACING)).toEqual(['b']);
  expect(await sessionsAfter(active)).toEqual(['a', 'b']);
});
