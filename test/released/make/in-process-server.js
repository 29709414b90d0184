// The release's server without a socket, for fixtures that need no daemon.
import { released } from './files.js';

const { LocalBus } = await released('dist/contract/local-bus.js');
const { createLog } = await released('dist/runtime/log.js');
const { serveAgents } = await released('dist/server/agent-calls.js');
const { createApp } = await released('dist/server/api/app.js');

export const log = createLog('silent');

/** `parts` has the store, the sealer and the provider. Any token is an admin's, of the project that it names. */
export function serveInProcess(parts) {
  const cloud = {
    log,
    bus: new LocalBus(log),
    now: Date.now,
    resolve: async () => ['203.0.113.99'],
    settings: {
      engines: ['strongswan', 'libreswan'],
      forbiddenAlgorithms: [],
      pendingTimeoutMs: 0,
      agentDownTimeMs: 3_600_000,
    },
    ...parts,
  };
  serveAgents(cloud);
  const identify = async (projectId) => ({ projectId, role: 'admin' });
  const app = createApp(cloud, () => true, { keystone: { identify, loginUrl: () => '' } });
  const request = async (method, path, payload) => {
    const answer = await app.inject({ method, url: `/v2.0/${path}`, payload, headers: { 'x-auth-token': 'acme' } });
    if (answer.statusCode >= 300) throw new Error(`${method} ${path}: ${answer.body}`);
    return answer.body && answer.json();
  };
  /** In the manner of the release's client, so that its lab's functions can use it. */
  const api = {
    request,
    create: async ({ path, singular }, attributes) =>
      (await request('POST', path, { [singular]: attributes }))[singular],
  };
  return { cloud, app, api };
}
