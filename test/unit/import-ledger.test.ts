// That the digests are the first release's is shown by `e2e/released.test.ts`, on its own ledger.
import { expect, onTestFinished, test } from 'vitest';
import { BASE_FIELDS, LATER_FIELDS } from '../../src/server/import/fields.js';
import { differingFields } from '../../src/server/import/items.js';
import { readTarget } from '../../src/server/import/target.js';
import { newSite } from '../support/api.js';

test.each(Object.keys(BASE_FIELDS))('a new column of %s changes a digest only while it is set', async (table) => {
  const { cloud, connect } = await newSite();
  await connect();
  const { store, sealer } = cloud;
  const read = async () => {
    const { items } = await store.read((db) => readTarget(db, sealer));
    return [...items.values()].find(({ kind }) => kind === table);
  };
  const set = (later) => store.write((db) => db.updateTable(table).set({ later }).execute());
  const before = await read();

  LATER_FIELDS[table].later = 'off';
  onTestFinished(() => delete LATER_FIELDS[table].later);
  expect(await read()).toEqual(before);
  const alter = (name) => (db) =>
    db.schema
      .alterTable(table)
      .addColumn(name, 'text', (column) => column.defaultTo('off'))
      .execute();
  for (const name of ['later', 'of_a_newer_release']) await store.write(alter(name));
  expect(await read()).toEqual(before);

  await set('on');
  expect((await read()).digest).not.toBe(before.digest);
  expect(differingFields(before, await read())).toEqual(['later']);
  await set('off');
  expect(await read()).toEqual(before);
});
