// Takes about 40 s.
import { expect, test } from 'vitest';
import { run } from '../../dist/linux/run.js';
import { newWorld, prove, reaches, spisOf } from '../support/tunnels.js';

const QUICK_CHECKS = '[ipsec]\nipsec_status_check_interval = 0.5\n';

test("the periodic check repairs the daemon's routes, rules and link, and keeps the SAs unless the link is gone", async () => {
  const world = await newWorld(QUICK_CHECKS);
  const [peer, peer6] = [await world.addPeer(2), await world.addPeer(3)];
  const connection = await world.tunnelTo(peer);
  await world.tunnelTo(
    peer6,
    { peerCidrs: ['fd00:3::/64'], subnetIds: [world.subnets.a6] },
    { children: [['fd00:3::/64', 'fd00:1::/64']] },
  );
  const shell = (command) => run('sh', ['-c', command], { namespace: world.namespace });
  const spis = spisOf(await world.children());

  for (const command of [
    'ip route flush table 220; ip -6 route flush table 220',
    'ip rule delete table 220; ip -6 rule delete table 220',
    'ip route flush table 220',
    'ip link set ipsec0 down',
  ]) {
    await shell(command);
    await reaches('host-a', peer.host).toBe(1);
    await reaches('host-a', 'fd00:3::10').toBe(1);
    expect(spisOf(await world.children()), command).toEqual(spis);
  }

  await shell('ip link delete ipsec0');
  await reaches('host-a', peer.host).toBe(1);
  await world.active(connection);
  await prove(world, peer);

  await shell('ip route flush table 220');
  await reaches('host-a', peer.host).toBe(1);
  await world.update(connection, { admin_state_up: false });
  await expect.poll(() => shell('ip route show table all')).not.toContain(peer.cidr);
});
