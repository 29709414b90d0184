// Upgrades one box from the release, which scripts/setup-release.sh builds. test/upgrade/ has the clusters.
// Takes about 40 s.
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { test } from 'vitest';
import { cleanUpAfterTest } from '../support/tunnels.js';
import { World } from '../support/world.js';
import { CONFIG } from '../upgrade/installation.js';
import { expectBoxToSurviveUpgrades, siteOf } from '../upgrade/one-box.js';
import { Tunnels } from '../upgrade/tunnels.js';

test('one box keeps its SPIs, packets, values and tokens through an upgrade and the way back', () =>
  expectBoxToSurviveUpgrades(CONFIG));

test('a tunnel that the agent does not understand is firewalled and reported, and its neighbours run', async () => {
  const world = cleanUpAfterTest(await World.create(CONFIG));
  const tunnels = await new Tunnels(world, [siteOf(world)]).start();
  await tunnels.expectUnknownCipherToBeRefused((sql) =>
    new Database(join(world.box.dir, 'culvert.db')).exec(sql).close(),
  );
  await tunnels.expectUndisturbed('beside the tunnel that was refused');
});
