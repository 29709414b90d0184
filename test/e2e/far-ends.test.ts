// Takes about 60 s.
import { farEndSuite, withRig } from '../engine/suite.js';

withRig({ provider: 'l3', esp: 'userspace', engines: ['strongswan'] }, (rig) => farEndSuite(rig, 'strongswan', {}));
