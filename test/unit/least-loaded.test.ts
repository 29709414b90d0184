import { expect, test } from 'vitest';
import { FIRST_STEP, leastLoaded, RECOUNT_MS } from '../../src/server/gateways/least-loaded.js';
import { Random } from '../chaos/random.js';
import { newServer } from '../support/api.js';

test('among many hosts the best is chosen, whatever other servers have placed meanwhile', async () => {
  const { cloud, clock, beat, admin } = await newServer();
  const random = new Random('1');
  const hosts = Array.from({ length: 2 * FIRST_STEP + 8 }, (_, number) => `host-${number}`);
  for (const host of hosts) await beat(host);
  const { id: router_id } = await admin.create('routers');
  const write = (work) => cloud.store.write((db) => work(db).execute());
  const [model] = await write((db) => db.selectFrom('placements').selectAll());
  const loads = new Map(hosts.map((host) => [host, Number(host === model.host)]));
  const choose = (penalties) =>
    cloud.store.read((db) =>
      leastLoaded(
        { context: cloud, db },
        { hosts, preferred: undefined, penaltyOf: ({ host }) => penalties.get(host) },
      ),
    );
  for (let round = 0, slot = 1; round < 40; round++) {
    const added = random.shuffled(hosts).slice(0, random.between(1, hosts.length));
    await write((db) =>
      db.insertInto('placements').values(added.map((host) => ({ ...model, router_id, host, slot: slot++ }))),
    );
    for (const host of added) loads.set(host, loads.get(host) + 1);
    const odds = random.pick([[0], [0, 1, undefined], [1, 2], [0, ...Array(20).fill(undefined)]]);
    const penalties = new Map(hosts.map((host) => [host, random.pick(odds)]));
    const costOf = (host) => 1000 * (penalties.get(host) ?? Infinity) + (loads.get(host) ?? 0);
    expect(costOf(await choose(penalties))).toBe(Math.min(...hosts.map(costOf)));
  }

  const [fullest] = hosts.toSorted((a, b) => loads.get(b) - loads.get(a));
  await write((db) => db.deleteFrom('placements').where('host', '=', fullest));
  clock.now += RECOUNT_MS;
  expect(await choose(new Map(hosts.map((host) => [host, 0])))).toBe(fullest);
});
