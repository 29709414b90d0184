import { expect, onTestFinished, test } from 'vitest';
import { FEATURES } from '../../src/contract/features.js';
import { NOTHING, newSite } from '../support/api.js';
import { culvert } from '../support/culvert.js';

test('a daemon is restarted only by an admin, on its own host, and by a live agent that has the feature', async () => {
  const { admin, member, refuses, beat, cloud, clock, router } = await newSite();
  const [agent] = await admin.get('agents');
  const restart =
    (user, routerId = router.id, agentId = agent.id) =>
    () =>
      user.send('PUT', `agents/${agentId}/vpn-routers/${routerId}/restart-daemon`);
  const outcome = { restarted: true, connections: [{ id: NOTHING, pairs_up: 2 }] };
  const asked = [];
  const answer = async ({ router_id }) => {
    if (asked.push(router_id) > 1) throw new Error('The disk hangs.');
    return outcome;
  };
  cloud.bus.serve('ipsec_agent.host-1', new Map([['restart_daemon', answer]]));

  await refuses(restart(admin), 409, 'FeatureNotAvailable', 'host-1 lacks the feature restart_daemon');
  await beat('host-1', { features: FEATURES });
  await refuses(restart(member), 403, 'PolicyNotAuthorized');
  await refuses(restart(admin, NOTHING), 409, 'RouterNotHostedByVPNAgent');
  await refuses(restart(admin, router.id, NOTHING), 404, 'AgentNotFound');
  expect(asked).toEqual([]);

  expect(await restart(admin)()).toMatchObject({ status: 200, json: { daemon_restart: outcome } });
  await refuses(restart(admin), 503, 'ServiceUnavailable', 'The disk hangs.');
  clock.now += 100_000;
  await refuses(restart(admin), 409, 'AgentNotAlive');
  expect(asked).toEqual([router.id, router.id]);
});

test('the command names the feature that an older agent lacks', async () => {
  const { app, admin } = await newSite();
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => app.close());
  expect(await culvert(['restart-daemons', 'host-1', '--url', url], { env: { OS_TOKEN: admin.token } })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('The agent on host-1 lacks the feature restart_daemon'),
  });
});
