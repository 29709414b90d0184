// The one suite that every engine must pass, under either provider and against either kind of far end.
import { afterAll, afterEach, beforeAll, describe } from 'vitest';
import { fieldTests, routingTests } from './fields.js';
import { adoptionTest, healingTests, sealTests } from './healing.js';
import { interopTests } from './interop.js';
import { neighbourTests, witness } from './neighbours.js';
import { reasonTests } from './reasons.js';
import { Rig } from './rig.js';
import { textTests } from './text.js';

/** Runs `body` with a rig that all its tests share. */
export function withRig(setup, body) {
  describe(`ESP in ${setup.esp} under ${setup.provider}`, () => {
    const rig = new Rig(setup);
    beforeAll(() => rig.start());
    afterEach(async ({ task }) => {
      if (task.result.state === 'fail') console.error(rig.story());
      await rig.clear();
    });
    afterAll(() => rig.destroy());
    body(rig);
  });
}

/** Those of the first kind run beside a tunnel that must not notice them. */
const BESIDE = { fields: fieldTests, text: textTests, reasons: reasonTests, neighbours: neighbourTests };
const ALONE = { routing: routingTests, sealing: sealTests, adoption: adoptionTest, healing: healingTests };

/**
 * `peers` are the kinds of far end for the tests of what goes over the wire; the other groups use strongSwan.
 * Where every test costs seconds, `groups` selects some, and without `thorough` each has fewer cases.
 */
export function engineSuite(rig, engine, { peers, thorough, groups = Object.keys({ ...BESIDE, ...ALONE }) }) {
  const run = (kinds) => {
    for (const name of groups) kinds[name]?.(rig, thorough, engine);
  };
  describe(engine, () => {
    beforeAll(() => rig.useEngine(engine));
    const crowded = peers.length > 0 || groups.some((name) => BESIDE[name]);
    if (crowded)
      describe('with others', () => {
        const judge = groups.includes('neighbours') ? witness(rig) : undefined;
        for (const kind of peers) describe(`against ${kind}`, () => interopTests(rig, kind, thorough));
        run(BESIDE);
        judge?.();
      });
    run(ALONE);
  });
}
