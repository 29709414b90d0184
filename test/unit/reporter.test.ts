import { expect, test } from 'vitest';
import { Reporter } from '../../src/agent/gateway/reporter.js';
import { culvertServer } from '../../src/agent/upstream/server-link.js';
import { down } from '../../src/model/status.js';
import { createLog } from '../../src/runtime/log.js';

test('a repetition that is asked for while a report is on its way follows it', async () => {
  const answers = [];
  const server = { report: () => new Promise((resolve) => answers.push(resolve)) };
  const reporter = new Reporter(server, 'host', createLog('silent'));
  const spec = { router_id: 'r', epoch: 1, report_sequence: 0, tunnels: [], unsupported: [] };
  reporter.report({ spec, status: 'ACTIVE', connections: new Map() });
  await expect.poll(() => answers).toHaveLength(1);
  reporter.repeat();
  answers[0]();
  await expect.poll(() => answers).toHaveLength(2);
  answers[1]();
  await reporter.stop();
});

/** The reasons that reach the server, for a connection that is down for each of `reasons` in turn. */
async function reasonsSent(reasons, generation) {
  const sent = [];
  const bus = {
    async call(_topic, _method, { status }) {
      sent.push(...Object.values(status[0].ipsec_site_connections));
      return null;
    },
  };
  const reporter = new Reporter(culvertServer(bus, 'host', 'l3'), 'host', createLog('silent'));
  const tunnels = reasons.map((id) => ({ id, service_id: 'service', generation }));
  const spec = { router_id: 'r', epoch: 1, report_sequence: 1, tunnels, unsupported: [] };
  reporter.report({ spec, status: 'ACTIVE', connections: new Map(reasons.map((each) => [each, down(each, each)])) });
  await expect.poll(() => sent).toHaveLength(reasons.length);
  await reporter.stop();
  expect(sent.map(({ detail }) => detail)).toEqual(reasons);
  return sent.map(({ reason }) => reason);
}

test('a server without generations is sent only reasons that it knows, with the true detail', async () => {
  const later = ['address_conflict', 'not_routed', 'from_a_later_release'];
  const known = ['negotiating', 'admin_disabled', 'authentication_failed', 'shadowed', 'daemon_failed'];
  const all = [...known, ...later];
  expect(await reasonsSent(all, null)).toEqual([...known, ...later.map(() => 'unsupported_on_host')]);
  expect(await reasonsSent(all, 3)).toEqual(all);
});
