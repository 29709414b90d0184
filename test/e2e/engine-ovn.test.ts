// Takes about 150 s.
import { engineSuite, withRig } from '../engine/suite.js';

withRig({ provider: 'ovn', esp: 'userspace', engines: ['strongswan'] }, (rig) =>
  engineSuite(rig, 'strongswan', { peers: ['strongswan'] }),
);
