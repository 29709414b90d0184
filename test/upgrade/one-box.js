// Upgrades one box from the release, goes back by the backup that the upgrade made, and upgrades again.
import { join } from 'node:path';
import { expect } from 'vitest';
import { addAccounts, RIGHTS, readStoredValues, tryCredentials } from '../released/stored-values.js';
import { BIN, Box } from '../support/culvert.js';
import { cleanUpAfterTest } from '../support/tunnels.js';
import { BRIDGES, World } from '../support/world.js';
import { RELEASED_BIN } from './installation.js';
import { KINDS, Tunnels } from './tunnels.js';

const HOST_B = '10.1.1.10';

/** Its peer CIDR covers the router's own subnets. The versions differ in how they keep local traffic out of it. */
const COVERING = { name: 'a covering CIDR', peerNumber: 6, peerCidr: '10.0.0.0/13', alsoPing: [HOST_B] };

export const siteOf = ({ site }) => ({ ...site, name: 'the box', guest: 'host-a', cidr: '10.1.0.0/24' });

export async function expectBoxToSurviveUpgrades(config, pingEveryMs) {
  const box = Object.assign(new Box({ bridges: BRIDGES, config }), { bin: RELEASED_BIN });
  const world = await cleanUpAfterTest(Object.assign(new World(), { box })).build(box);
  const issueToken = async (project, role) => (await box.client(project, role)).token();
  const credentials = await addAccounts(box.url, box.adminToken, issueToken);
  const tunnels = await new Tunnels(world, [siteOf(world)], pingEveryMs).start([...KINDS, COVERING]);
  const stored = await readStoredValues(box.url, box.adminToken);

  const expectNothingLost = async (when) => {
    expect(await readStoredValues(box.url, box.adminToken), when).toMatchObject(stored);
    expect(await tryCredentials(box.url, credentials), when).toEqual(RIGHTS);
    await tunnels.expectUndisturbed(when);
  };
  const upgrade = async () => {
    await box.stop();
    box.bin = BIN;
    await box.start();
    await tunnels.expectChangesToWork();
  };

  await upgrade();
  await expectNothingLost('after the upgrade');

  await box.stop();
  box.bin = RELEASED_BIN;
  const [backup] = await box.says(/backup-before-[\w.-]+\.gz/);
  expect(await box.command('restore', '--replace', join(box.dir, backup))).toMatchObject({ status: 0, stderr: '' });
  await box.start();
  await tunnels.expectChangesToWork();
  // With kernel ESP, the release removes the firewall's marks from local traffic before it adds its own bypass policy.
  await tunnels.excuseLossesTo(HOST_B);
  await expectNothingLost('after the way back');

  await upgrade();
  await expectNothingLost('after the second upgrade');
  await tunnels.expectKeysToWork();
}
