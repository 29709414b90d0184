// An operator restarts a router's daemon through the API. ../e2e/restart-daemons.test.ts tests the command.
import { expect } from 'vitest';
import { isAlive } from '../../dist/linux/processes.js';
import { test } from './cases.js';
import { PROVEN } from './interop.js';

export function restartTest(rig) {
  test('Restart: a new daemon process brings the tunnel back, and its counters go on', async () => {
    const peer = await rig.peer();
    const connection = await rig.tunnel(peer, {});
    expect(await rig.traffic(peer)).toEqual(PROVEN);
    const [pid, spis, before] = [rig.daemonPid(), await rig.spis(), await rig.world.diagnose(connection)];
    const { routerId } = rig.world.site;
    const [agent] = (await rig.api.request('GET', `routers/${routerId}/vpn-agents`)).agents;

    const answer = await rig.api.request('PUT', `agents/${agent.id}/vpn-routers/${routerId}/restart-daemon`);
    expect(answer.daemon_restart).toEqual({ restarted: true, connections: [{ id: connection.id, pairs_up: 1 }] });
    expect([isAlive(pid), isAlive(rig.daemonPid())]).toEqual([false, true]);
    expect(await rig.traffic(peer)).toEqual(PROVEN);
    expect((await rig.spis()).filter((spi) => spis.includes(spi))).toEqual([]);
    const after = await rig.world.diagnose(connection);
    expect(after.counted_since).toBe(before.counted_since);
    expect(after.packets_in).toBeGreaterThanOrEqual(before.packets_in + 3);
  });
}
