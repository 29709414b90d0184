// The short run of the boundary test.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Boundary } from './boundary.js';

/** `more` adds tests that use the same lab. */
export function boundarySuite({ seed, count, ...setup }, more) {
  describe(`the boundary of ${setup.engine ?? 'strongswan'} under ${setup.provider}`, () => {
    let boundary;
    beforeAll(async () => {
      boundary = new Boundary(setup);
      await boundary.start();
    });
    afterAll(() => boundary.destroy());

    test(`every packet fares as the model says, in ${count} generated configurations`, async () => {
      expect(await boundary.run({ seed, count })).toBeUndefined();
      expect(boundary.counts.configurations).toBe(count);
      expect(Object.keys(boundary.prober.counts)).toEqual(
        expect.arrayContaining(['tunnelled', 'delivered', 'translated', 'dropped', 'transit', 'exit', 'mapped']),
      );
    });
    more?.(() => boundary);
  });
}
