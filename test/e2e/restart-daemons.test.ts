// Takes about 25 s.
import { expect, test } from 'vitest';
import { createNet, createSite } from '../../dist/lab/provisioning.js';
import { isAlive } from '../../dist/linux/processes.js';
import { culvert } from '../support/culvert.js';
import { newHaSite } from '../support/ha-site.js';
import { reaches } from '../support/tunnels.js';

test("restart-daemons replaces a host's IKE daemons, and stops at a tunnel that does not come back", async () => {
  const { cloud, routerId, roles, inside, hasDaemon, keepalivedOf } = await newHaSite();
  const { api, lab } = cloud;
  const restart = (...args) => culvert(['restart-daemons', ...args, '--state-dir', lab.stateDir]);
  await expect.poll(async () => (await roles()).every(Boolean)).toBe(true);
  const [host, standby] = await roles();

  // Beside the HA router, the host gets two routers with a tunnel and one without.
  await api.request('PUT', `agents/${(await cloud.agentOn(standby)).id}`, { agent: { admin_state_up: false } });
  const sites = [{ ...cloud.site, cidr: '10.1.0.0/24', subnetIds: [cloud.subnets.a] }];
  for (const cidr of ['10.101.0.0/24', '10.102.0.0/24']) {
    const { subnetIds } = await createNet(api, {}, [cidr]);
    sites.push({ ...(await createSite(api, cidr, cloud.wan.id, subnetIds)), cidr, subnetIds });
  }
  await createSite(api, 'idle', cloud.wan.id, []);
  const peer = await cloud.addPeer(2);
  const farSides = sites.map(({ service, cidr }) =>
    cloud.farSide(peer, { gateway: service.external_v4_ip, children: [[peer.cidr, cidr]] }),
  );
  await peer.configure(...farSides);
  for (const site of sites)
    site.connection = await cloud.active(await cloud.connect(peer, { subnetIds: site.subnetIds }, site));
  await reaches('host-a', peer.host).toBe(1);
  const pids = () => sites.map((site) => cloud.daemonPid(host, site.routerId));
  // With handles, so that a table that was replaced would differ.
  const firewall = () => inside(host, 'nft', '--stateless', '--handle', 'list', 'table', 'inet', 'culvert_vpn');
  const before = { pids: pids(), firewall: await firewall(), keepalived: [host, standby].map(keepalivedOf) };
  const { packets_in } = await cloud.diagnose(sites[0].connection);

  expect((await restart(host.name, '--dry-run')).stdout.match(/Would restart/g)).toHaveLength(4);
  expect(await restart(standby.name)).toMatchObject({ status: 0, stdout: expect.stringContaining('no IKE daemon') });
  for (const [args, message] of [
    [['nowhere'], 'No agent is on nowhere'],
    [[standby.name, '--router', sites[1].routerId], `Not on ${standby.name}`],
    [[host.name, '--parallel', '0'], 'whole number'],
  ])
    expect(await restart(...args)).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
  expect(pids()).toEqual(before.pids);

  const done = await restart(host.name);
  expect(done).toMatchObject({ status: 0, stdout: expect.stringContaining(`restarted on ${host.name}: 3.`) });
  expect(before.pids.map(isAlive)).toEqual([false, false, false]);
  for (const site of sites) expect(await cloud.children(site.routerId)).toHaveLength(1);
  expect([await firewall(), [host, standby].map(keepalivedOf)]).toEqual([before.firewall, before.keepalived]);
  expect([hasDaemon(standby), await roles()]).toEqual([false, [host, standby]]);
  await reaches('host-a', peer.host).toBe(1);
  expect((await cloud.diagnose(sites[0].connection)).packets_in).toBeGreaterThan(packets_in);

  // The peer keeps its SAs, but accepts no new ones from the second router.
  await peer.configure(farSides[0], { ...farSides[1], ike: 'aes128-sha512-modp2048' }, farSides[2]);
  const [first, second, third] = pids();
  const order = sites.flatMap((site) => ['--router', site.routerId]);
  const stopped = await restart(host.name, ...order, '--parallel', '1', '--timeout', '3');
  expect(stopped.stdout).toContain(`not up again after 3 s: ${sites[1].connection.id} (proposal_mismatch)`);
  expect(stopped.stdout).toContain(`again with: --router ${sites[2].routerId}\n`);
  expect(stopped.status).toBe(1);
  expect([first, second, third].map(isAlive)).toEqual([false, false, true]);
  // A tunnel that was down before is not waited for.
  expect((await restart(host.name, '--router', sites[1].routerId)).status).toBe(0);
  expect(await cloud.children(routerId)).toHaveLength(1);
});
