// Upgrades one box from the release, which scripts/setup-release.sh builds. test/upgrade/ has the clusters.
// Takes about 20 s.
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import { addAccounts, RIGHTS, readStoredValues, tryCredentials } from '../released/stored-values.js';
import { BIN, Box } from '../support/culvert.js';
import { cleanUpAfterTest } from '../support/tunnels.js';
import { BRIDGES, World } from '../support/world.js';
import { CONFIG, RELEASED_BIN } from '../upgrade/installation.js';
import { Tunnels } from '../upgrade/tunnels.js';

const startTunnels = (world) =>
  new Tunnels(world, [{ ...world.site, name: 'the box', guest: 'host-a', cidr: '10.1.0.0/24' }]).start();

test('one box keeps its SPIs, packets, values and tokens through an upgrade and the way back', async () => {
  const box = Object.assign(new Box({ bridges: BRIDGES, config: CONFIG }), { bin: RELEASED_BIN });
  const world = cleanUpAfterTest(await new World().build(box));
  const issueToken = async (project, role) => (await box.client(project, role)).token();
  const credentials = await addAccounts(box.url, box.adminToken, issueToken);
  const tunnels = await startTunnels(world);
  const stored = await readStoredValues(box.url, box.adminToken);

  const expectNothingLost = async (when) => {
    await tunnels.expectChangesToWork();
    expect(await readStoredValues(box.url, box.adminToken), when).toMatchObject(stored);
    expect(await tryCredentials(box.url, credentials), when).toEqual(RIGHTS);
    await tunnels.expectUndisturbed(when);
  };
  const upgrade = async () => {
    await box.stop();
    box.bin = BIN;
    await box.start();
  };

  await upgrade();
  await expectNothingLost('after the upgrade');

  await box.stop();
  box.bin = RELEASED_BIN;
  const [backup] = await box.says(/backup-before-[\w.-]+\.gz/);
  expect(await box.command('restore', '--replace', join(box.dir, backup))).toMatchObject({ status: 0, stderr: '' });
  await box.start();
  await expectNothingLost('after the way back');

  await upgrade();
  await expectNothingLost('after the second upgrade');
  await tunnels.expectKeysToWork();
});

test('a tunnel that the agent does not understand is firewalled and reported, and its neighbours run', async () => {
  const world = cleanUpAfterTest(await World.create(CONFIG));
  const tunnels = await startTunnels(world);
  await tunnels.expectUnknownCipherToBeRefused((sql) =>
    new Database(join(world.box.dir, 'culvert.db')).exec(sql).close(),
  );
  await tunnels.expectUndisturbed('beside the tunnel that was refused');
});
