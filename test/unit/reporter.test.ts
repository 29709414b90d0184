import { expect, test } from 'vitest';
import { Reporter } from '../../src/agent/gateway/reporter.js';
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
