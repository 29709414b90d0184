import { afterEach, expect, test, vi } from 'vitest';
import { Uplinks } from '../../src/agent/datapath/l3/uplinks.js';
import * as monitors from '../../src/linux/ip-monitor.js';
import * as running from '../../src/linux/run.js';

afterEach(() => vi.restoreAllMocks());

class SilentMonitor {
  stop() {}
}

const PORTS = [{ ifname: 'eth1', master: 'br-ex', linkinfo: { info_slave_data: { state: 'forwarding' } } }];

test("one failed listing of the uplinks does not fail the host's other HA routers, which share the next", async () => {
  vi.spyOn(performance, 'now').mockReturnValue(0);
  vi.spyOn(monitors, 'IpMonitor').mockImplementation(SilentMonitor);
  const run = vi.spyOn(running, 'run').mockResolvedValue(JSON.stringify(PORTS));
  run.mockRejectedValueOnce(new Error('spawn ENOMEM'));
  const uplinks = new Uplinks();
  const connected = (routerId) => uplinks.connected(routerId, () => undefined);
  await expect(connected('a')).rejects.toThrow('ENOMEM');
  expect([await connected('b'), await connected('a')]).toEqual([new Set(['br-ex']), new Set(['br-ex'])]);
  expect(run).toHaveBeenCalledTimes(2);
});
