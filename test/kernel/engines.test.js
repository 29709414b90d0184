// The engine suite on a kernel with ESP. Under l3 that is scenario 2, and under ovn scenario 1.
import { engineSuite, withRig } from '../engine/suite.js';

const thorough = Boolean(process.env.CULVERT_THOROUGH);
const BOTH = ['strongswan', 'libreswan'];
/** What CI has time for. test/e2e runs all of the suite on strongSwan with ESP in user space. */
const orOnly = (...groups) => (thorough ? undefined : groups);

withRig({ provider: 'l3', esp: 'kernel', engines: BOTH }, (rig) => {
  engineSuite(rig, 'strongswan', { peers: BOTH, thorough, groups: orOnly('routing', 'sealing', 'adoption') });
  engineSuite(rig, 'libreswan', { peers: BOTH, thorough });
});

withRig({ provider: 'l3', esp: 'userspace', engines: ['strongswan'] }, (rig) => {
  engineSuite(rig, 'strongswan', { peers: ['libreswan'], thorough, groups: [] });
});

withRig({ provider: 'ovn', esp: 'kernel', engines: BOTH }, (rig) => {
  for (const engine of BOTH)
    engineSuite(rig, engine, { peers: thorough ? ['strongswan'] : [], thorough, groups: orOnly('sealing') });
});
