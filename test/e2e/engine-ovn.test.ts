// Takes about 150 s.
import { engineSuite, withRig } from '../engine/suite.js';

// The reasons and the seeded texts do not depend on the provider.
withRig({ provider: 'ovn', esp: 'userspace', engines: ['strongswan'] }, (rig) =>
  engineSuite(rig, 'strongswan', {
    peers: ['strongswan'],
    only: [
      /^(Interop|Fields|Neighbours):/,
      /^Reasons: (?!with)/,
      /^Reasons: with IKEv2 and bi.*proposal/,
      /^Healing: (?!.*both ends start at once)/,
      /^Diagnostics: with IKEv2/,
      /^A reset/,
    ],
  }),
);
