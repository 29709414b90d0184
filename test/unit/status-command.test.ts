// What `culvert status` makes of its lists. `e2e/events.test.ts` runs the command against real servers.
import { expect, onTestFinished, test, vi } from 'vitest';
import { optionalSettings } from '../../src/cli/tenant/describe-settings.js';
import { hostTable, listHosts } from '../../src/cli/tenant/status-hosts.js';
import { rowsOf } from '../../src/cli/tenant/status-rows.js';
import { tableOf } from '../../src/cli/tenant/status-table.js';
import { watch } from '../../src/cli/tenant/status-watch.js';
import { Unreachable } from '../../src/client/http.js';

const listOf = (items) => ({ items: new Map(items.map((item) => [item.id, item])) });

/** A router with two gateways and a connection on each. The statuses are those of the second. */
function twinLists(gateway, connection) {
  const connections = ['ACTIVE', connection].map((status, gateway_index) => ({
    ...optionalSettings.parse({}),
    ...{ id: `c${gateway_index}`, name: `plant-${gateway_index}`, project_id: 'p', vpnservice_id: 's' },
    ...{ peer_address: '203.0.113.1', status, gateway_index },
  }));
  const hosted = ['host10', 'host9'].map((host) => ({ id: 'r', name: 'edge', host }));
  return {
    connections: listOf(connections),
    services: listOf([{ id: 's', router_id: 'r', gateways: [{ status: 'ACTIVE' }, { status: gateway }] }]),
    routers: listOf([]),
    names: { projects: new Map(), hosted: new Map([['r', hosted]]) },
  };
}

test.each([
  ['ACTIVE', 'ACTIVE', 'gateway 0'],
  ['ACTIVE', 'DOWN', 'gateway 0, no tunnel is up on the other gateway'],
  ['DOWN', 'DOWN', 'gateway 0, the other gateway is down'],
])('with the other gateway %s and its tunnel %s, the notes are "%s"', (gateway, connection, notes) => {
  const [, first] = tableOf(rowsOf(twinLists(gateway, connection), {}), false).split('\n');
  expect(first).toMatch(new RegExp(`ACTIVE +p +edge +host9,host10 +${notes}$`));
});

test("--on-host matches the whole name of any of a router's hosts", () => {
  const countOn = (onHost) => rowsOf(twinLists('ACTIVE', 'ACTIVE'), { onHost }).length;
  expect(['host9', 'host10', 'host1'].map(countOn)).toEqual([2, 2, 0]);
});

test('a terminal keeps the last table when the server fails, marked as stale above and below', async () => {
  const { isTTY } = process.stdout;
  process.stdout.isTTY = true;
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  onTestFinished(() => {
    write.mockRestore();
    process.stdout.isTTY = isTTY;
  });
  const next = vi
    .fn()
    .mockResolvedValueOnce(['row'])
    .mockRejectedValueOnce(new Unreachable('Cannot reach it.'))
    .mockRejectedValue(new Error('the end'));
  await expect(watch({ next, waits: () => true, format: String }, false)).rejects.toThrow('the end');
  expect(write.mock.lastCall[0]).toMatch(/(STALE: this is \d+ s old\. Cannot reach it\.).*\nrow\n\1/);
});

test('--hosts tells two servers of one host apart by their addresses', async () => {
  const linesFor = async (...hosts) => {
    const member = { alive: true, version: '0.3.0' };
    const servers = hosts.map((host, index) => ({ ...member, host, address: `0.0.0.0:${9696 + index}` }));
    const api = { request: async () => ({ servers, agents: [{ ...member, host: 'box' }] }) };
    return hostTable(await listHosts(api)).split('\n');
  };
  expect(await linesFor('box', 'box')).toEqual([
    'ROLE    HOST  ADDRESS       ALIVE  VERSION  LACKS',
    'server  box   0.0.0.0:9696  yes    0.3.0',
    'server  box   0.0.0.0:9697  yes    0.3.0',
    'agent   box                 yes    0.3.0',
  ]);
  expect((await linesFor('box', 'other'))[0]).toBe('ROLE    HOST   ALIVE  VERSION  LACKS');
});
