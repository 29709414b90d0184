// What `culvert connect` says of the resources that it has made, when the API goes on answering 429.
import { expect, onTestFinished, test, vi } from 'vitest';
import { makeConnections } from '../../src/cli/tenant/make-connections.js';
import { Refused } from '../../src/client/http.js';

const overLimit = () => Promise.reject(new Refused('A request', 429, '{"type": "TooManyRequests"}'));
const pending = () => new Promise(() => undefined);

/** Runs `connect` on an API that makes the two policies, and leaves every later request to `afterwards`. */
function connect(afterwards) {
  const [notes, listeners] = [[], new Map()];
  vi.spyOn(process.stderr, 'write').mockImplementation((line) => notes.push(line.trimEnd()));
  vi.spyOn(process, 'once').mockImplementation((signal, listener) => listeners.set(signal, listener));
  const kill = vi.spyOn(process, 'kill').mockReturnValue(true);
  onTestFinished(() => vi.restoreAllMocks());
  let requests = 0;
  const request = async (method, path, body) =>
    ++requests <= 2 ? { [Object.keys(body)[0]]: { id: `id${requests}` } } : afterwards(method, path);
  const target = {
    api: { request, list: async () => [] },
    router: { id: 'r', project_id: 'p' },
    attached: [{ id: 's', name: 'lan', cidr: '10.1.0.0/24' }],
    externalAddresses: {},
  };
  const settings = { fields: { peer_address: '203.0.113.1' }, peerCidrs: ['10.2.0.0/24'] };
  const done = makeConnections(target, [{ name: 'branch', settings }], async () => undefined);
  return { done, notes, kill, interrupt: () => listeners.get('SIGINT')() };
}

const BOTH = 'vpn/ipsecpolicies/id2, vpn/ikepolicies/id1';

test('over the rate limit, connect names what it has made before it waits to delete that', async () => {
  const { notes } = connect((method) => (method === 'POST' ? overLimit() : pending()));
  await expect.poll(() => notes.at(-1)).toMatch(new RegExp(`still over its limit.*: ${BOTH}$`));
});

test('connect names what the rate limit has kept it from deleting', async () => {
  const { done, notes } = connect((_method, path) => (path.endsWith('id2') ? {} : overLimit()));
  await expect(done).rejects.toMatchObject({ status: 429 });
  expect(notes.at(-1)).toBe('Could not delete these again: vpn/ikepolicies/id1');
});

test.each([
  ['creating', 'vpn/endpoint-groups', BOTH],
  ['deleting', 'vpn/ikepolicies/id1', 'vpn/ikepolicies/id1'],
])('a second Ctrl-C while connect is %s ends it, with the names of what is left', async (_, stuckAt, left) => {
  const stuck = vi.fn(pending);
  const { notes, kill, interrupt } = connect((method, path) =>
    path === stuckAt ? stuck() : method === 'POST' ? overLimit() : {},
  );
  await expect.poll(() => stuck).toHaveBeenCalled();
  interrupt();
  expect(kill).not.toHaveBeenCalled();
  interrupt();
  expect(notes.at(-1)).toBe(`Stopped without undoing these: ${left}`);
  expect(kill).toHaveBeenCalledWith(process.pid, 'SIGINT');
});
