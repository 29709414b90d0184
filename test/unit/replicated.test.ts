import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkBrokerCluster } from '../../src/cli/doctor/replication.js';
import { ovnEndpoint } from '../../src/cli/wiring/connections.js';
import { loadConfig } from '../../src/config/load.js';
import { watchLink } from '../../src/wire/oslo/watchdog.js';
import { scratchDir } from '../support/api.js';

function configOf(text) {
  const file = join(scratchDir(), 'culvert.conf');
  writeFileSync(file, text);
  return loadConfig({ configFile: [file] });
}

/** Gives why the link ended, and how many probes that took. `answers` are the broker's, one for each. */
async function watch(...answers) {
  const lifetime = new AbortController();
  let probes = 0;
  const link = {
    blocked: false,
    signal: lifetime.signal,
    end: (reason) => lifetime.abort(reason),
    publish: () => answers[probes++](link),
  };
  await watchLink(link, 'reply', 0.002);
  return [lifetime.signal.reason.message, probes];
}

const confirmed = async () => true;
const never = () => new Promise(() => undefined);

test('a link ends once its node confirms no message, or has lost the reply queue', async () => {
  expect(await watch(confirmed, confirmed, never)).toEqual([expect.stringContaining('to confirm a message'), 3]);
  expect(await watch(confirmed, async () => false)).toEqual(['The reply queue is gone.', 2]);
});

test("a link outlasts a broker's alarm", async () => {
  const alarm = (link) => {
    link.blocked = true;
    setTimeout(() => (link.blocked = false), 20);
    return never();
  };
  expect(await watch(alarm, confirmed, async () => false)).toEqual(['The reply queue is gone.', 3]);
});

test.each([
  ['mq1', '', []],
  ['mq1,mq2', '', [/Set .* rabbit_quorum_queue/]],
  ['mq1,mq2', 'rabbit_quorum_queue = true', [/Set .* rabbit_transient_quorum_queue/]],
  ['mq1,mq2', 'rabbit_quorum_queue = true\nrabbit_transient_quorum_queue = true', []],
  ['mq1,mq2', 'heartbeat_timeout_threshold = 0', [/rabbit_quorum_queue/, /heartbeat_timeout_threshold/]],
])('doctor checks the brokers %s with %j', (hosts, options, expected) => {
  const config = configOf(`[DEFAULT]\ntransport_url = rabbit://${hosts}/\n[oslo_messaging_rabbit]\n${options}`);
  expect(checkBrokerCluster(config).map(({ text }) => text)).toEqual(
    expected.map((each) => expect.stringMatching(each)),
  );
});

test.each([
  ['tcp:a:6642', 60_000, 60_000],
  ['tcp:a:6642,tcp:b:6642', 60_000, 15_000],
  ['tcp:a:6642,tcp:b:6642', 5000, 5000],
  ['tcp:a:6642,tcp:b:6642', 0, 0],
])('%s with a probe interval of %d is probed after %d ms', (remotes, set, used) => {
  const config = configOf(`[ovn]\novn_sb_connection = ${remotes}\novsdb_probe_interval = ${set}`);
  expect(ovnEndpoint(config, 'southbound').probeMs).toBe(used);
});
