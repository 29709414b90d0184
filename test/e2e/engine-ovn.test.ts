// Takes about 150 s.
import { engineSuite, withRig } from '../engine/suite.js';

// The reasons and the seeded texts do not depend on the provider.
withRig({ provider: 'ovn', esp: 'userspace', engines: ['strongswan'] }, (rig) =>
  engineSuite(rig, 'strongswan', {
    peers: ['strongswan'],
    only: [/^A(?!2: with)/, /^A2: with IKEv2 and bi.*proposal/, /^[BC](?!6: with)/, /^Diagnostics: with IKEv2/],
  }),
);
