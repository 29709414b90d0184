// The one suite that every engine must pass, under either provider and against either kind of far end.
import { afterAll, afterEach, beforeAll, describe } from 'vitest';
import { anyPeerTests } from './any-peers.js';
import { bandwidthTests } from './bandwidth.js';
import { bgpTests } from './bgp.js';
import { bgpPathTests } from './bgp-paths.js';
import { describeOnly } from './cases.js';
import { certificateTests } from './certificates.js';
import { changeTests } from './changes.js';
import { deviceTests } from './devices.js';
import { diagnosticsTests, downloadTests } from './diagnostics.js';
import { bulkTest, everythingTest, fieldTests } from './fields.js';
import { adoptionTests, healingTests, sealTests } from './healing.js';
import { interopTests } from './interop.js';
import { besideWitness, neighbourTests } from './neighbours.js';
import { pathTests } from './paths.js';
import { ppkTests, withoutMlKemTest } from './post-quantum.js';
import { priorityTests } from './priorities.js';
import { proposalTests } from './proposals.js';
import { reasonTests } from './reasons.js';
import { repairTests } from './repairs.js';
import { replacementTests } from './replacements.js';
import { restartTest } from './restart.js';
import { Rig } from './rig.js';
import { routeBasedTests } from './route-based.js';
import { textTests } from './text.js';
import { transitTests } from './transit.js';
import { translationTests } from './translation.js';

/** Selects the tests that need no IKEv1. */
export const WITHOUT_IKEV1 = /^(?!.*(IKEv1|aggressive mode|main mode))/;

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

/**
 * `peers` are the kinds of far end for the tests of what goes over the wire; the others use strongSwan. `only` selects
 * tests by their names.
 */
export function engineSuite(rig, engine, { peers, only }) {
  describeOnly(engine, only, () => {
    beforeAll(() => rig.useEngine(engine));
    besideWitness(rig, () => {
      for (const kind of peers) for (const group of [interopTests, downloadTests]) group(rig, kind);
      for (const group of [fieldTests, textTests, reasonTests, changeTests, neighbourTests, diagnosticsTests])
        group(rig, engine);
    });
    for (const group of [bulkTest, everythingTest, sealTests, adoptionTests, healingTests, repairTests, restartTest])
      group(rig);
  });
}

/** The tests of several proposals, of changes without an outage, and of other makers' devices. */
export function farEndSuite(rig, engine, { only }) {
  describeOnly(`${engine} and far ends`, only, () => {
    beforeAll(async () => {
      await rig.useEngine(engine);
      // A gateway without connections has no daemon, and in a guest a start takes as long as a test.
      const nobody = { address: '203.0.113.250', cidr: '10.250.0.0/24' };
      const idle = await rig.world.connect(nobody, { connection: { initiator: 'response-only' } });
      await rig.applied(idle);
      return () => rig.remove(idle);
    });
    for (const group of [proposalTests, replacementTests, anyPeerTests, deviceTests]) group(rig, engine);
  });
}

/** The tests of certificates and post-quantum keys. */
export function authenticationSuite(rig, engine, { only }) {
  describeOnly(`${engine} and authentication`, only, () => {
    beforeAll(() => rig.useEngine(engine));
    for (const group of [certificateTests, ppkTests, withoutMlKemTest]) group(rig, engine);
  });
}

/** The tests of extra local CIDRs, NAT, priorities, and the path to the peer. */
export function topologySuite(rig, engine, { only }) {
  describeOnly(`${engine} and topologies`, only, () => {
    beforeAll(() => rig.useEngine(engine));
    for (const group of [transitTests, translationTests, priorityTests, pathTests]) group(rig, engine);
  });
}

/** The tests of bandwidth limits. */
export function bandwidthSuite(rig, engine, { only }) {
  describeOnly(`${engine} and limits`, only, () => {
    beforeAll(() => rig.useEngine(engine));
    bandwidthTests(rig);
  });
}

/** The tests of route-based tunnels and BGP. */
export function routedSuite(rig, engine, { only }) {
  describeOnly(`${engine} and routes`, only, () => {
    beforeAll(() => rig.useEngine(engine));
    for (const group of [routeBasedTests, bgpTests, bgpPathTests]) group(rig, engine);
  });
}
