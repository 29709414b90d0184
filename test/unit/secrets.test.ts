import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sql } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { keyIdOf, newKey, Sealer } from '../../src/runtime/sealer.js';
import { packBackup, snapshotOf, unpackBackup } from '../../src/server/backup/backup.js';
import { loadSealed, SECRETS, seal, unseal } from '../../src/server/secrets/columns.js';
import { missingKeyIds, openSealer } from '../../src/server/secrets/key-file.js';
import { dropOldKeys, stageKey, switchKey } from '../../src/server/secrets/rotation.js';
import { newServer, newSite, scratchDir } from '../support/api.js';

test('every sealed column of the database is in the list of secrets', async () => {
  const { cloud } = await newServer();
  const tables = await cloud.store.read((db) => db.introspection.getTables());
  const sealed = tables.flatMap((table) =>
    table.columns.flatMap(({ name }) => (name.startsWith('sealed_') ? `${table.name}.${name}` : [])),
  );
  expect(
    Object.values(SECRETS)
      .map(({ table, column }) => `${table}.${column}`)
      .sort(),
  ).toEqual(sealed.sort());
});

test('a secret opens only in its own table, column and row', () => {
  const sealer = new Sealer(newKey(), 'psk.key');
  const places = ['ipsec_site_connections', 'vpnservices'].flatMap((table) =>
    ['sealed_psk', 'sealed_next_psk'].flatMap((column) => ['a', 'b'].map((id) => [{ table, column }, id])),
  );
  for (const from of places) {
    const sealed = seal(sealer, ...from, 'secret');
    for (const to of places) {
      if (to === from) expect(unseal(sealer, ...to, sealed)).toBe('secret');
      else expect(() => unseal(sealer, ...to, sealed)).toThrow();
    }
  }
});

test("a PSK is bound to its row's id alone, as the first release stored it", () => {
  const sealer = new Sealer(newKey(), 'psk.key');
  expect(unseal(sealer, SECRETS.psk, 'id', sealer.seal('id', 'secret'))).toBe('secret');
  expect(sealer.unseal('id', seal(sealer, SECRETS.psk, 'id', 'secret'))).toBe('secret');
});

test('one more entry is all that rotation, backup and the check of the key file need for a new secret', async () => {
  const { cloud, connect, member, service } = await newSite();
  const { store } = cloud;
  const keyFile = join(scratchDir(), 'psk.key');
  cloud.sealer = await openSealer(store, keyFile);
  await connect();
  await member.create('vpn/vpnservices', { router_id: service.router_id });
  const later = { table: 'vpnservices', column: 'sealed_later' };
  SECRETS.later = later;
  onTestFinished(() => delete SECRETS.later);
  const [{ file }] = (await store.read((db) => sql`select file from pragma_database_list`.execute(db))).rows;
  // A database from before the column.
  expect(await missingKeyIds(file, keyFile)).toEqual([]);
  await store.write((db) => db.schema.alterTable('vpnservices').addColumn('sealed_later', 'text').execute());

  const underOldKey = seal(cloud.sealer, later, service.id, 'later');
  const put = (sealed_later) =>
    store.write((db) => db.updateTable('vpnservices').set({ sealed_later }).where('id', '=', service.id).execute());
  const newKeyId = await stageKey(store, keyFile);
  await switchKey(store, keyFile);
  await put(underOldKey);
  await expect(dropOldKeys(store, keyFile)).rejects.toThrow('Finish the rotation');
  const onlyNewKey = join(scratchDir(), 'psk.key');
  writeFileSync(onlyNewKey, readFileSync(keyFile, 'utf8').slice(newKey().length));
  expect(await missingKeyIds(file, onlyNewKey)).toEqual([cloud.sealer.keyId]);
  const checkBackup = async () => {
    const companions = async () => ({ pskKey: readFileSync(onlyNewKey, 'utf8') });
    return unpackBackup(await packBackup(snapshotOf(file), scratchDir(), companions), scratchDir());
  };
  await expect(checkBackup()).rejects.toThrow('its keys do not open');

  expect(await switchKey(store, keyFile)).toEqual({ keyId: newKeyId, resealed: 1 });
  expect(await dropOldKeys(store, keyFile)).toBe(1);
  const sealer = await openSealer(store, keyFile);
  const values = await store.read(loadSealed);
  expect(values.map(({ secret, rowId, sealed }) => [keyIdOf(sealed), unseal(sealer, secret, rowId, sealed)])).toEqual([
    [newKeyId, 'secret'],
    [newKeyId, 'later'],
  ]);
  expect(await checkBackup()).toMatchObject({ connections: 1 });
});
