import { randomBytes } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Sealer } from '../../src/server/store/sealer.js';
import { Store } from '../../src/server/store/store.js';
import { newSite, scratchDir } from '../support/api.js';

test('a sealed key opens only with its own key and in its own row', () => {
  const sealer = new Sealer(randomBytes(32));
  const sealed = sealer.seal('row', 'pä"ss');
  expect(sealer.unseal('row', sealed)).toBe('pä"ss');
  expect(sealer.seal('row', 'pä"ss')).not.toBe(sealed);
  expect(() => sealer.unseal('other row', sealed)).toThrow();
  expect(() => new Sealer(randomBytes(32)).unseal('row', sealed)).toThrow();
});

test('a key file that is lost or wrong is not silently replaced', async () => {
  const { cloud, connect } = await newSite();
  await connect();
  const path = join(scratchDir(), 'psk.key');
  await expect(Sealer.open(path, cloud.store)).rejects.toThrow(/Restore it/);
  expect(existsSync(path)).toBe(false);
  writeFileSync(path, randomBytes(32).toString('base64'));
  await expect(Sealer.open(path, cloud.store)).rejects.toThrow(/Restore it/);
});

test('a database of a newer version, or a file that is none, is refused with the cause', async () => {
  const path = join(scratchDir(), 'db');
  const store = await Store.open(path);
  await store.write((db) =>
    db.insertInto('kysely_migration').values({ name: '999-future', timestamp: '2099' }).execute(),
  );
  await store.close();
  await expect(Store.open(path)).rejects.toThrow(/newer Culvert/);
  writeFileSync(`${path}2`, 'not a database, but long enough to be taken for one');
  await expect(Store.open(`${path}2`)).rejects.toThrow(/Cannot open .*not a database/);
});
