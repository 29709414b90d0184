// Takes about 150 s.
import { engineSuite, withRig } from '../engine/suite.js';

withRig({ provider: 'l3', esp: 'userspace', engines: ['strongswan'] }, (rig) =>
  engineSuite(rig, 'strongswan', { peers: ['strongswan'] }),
);
