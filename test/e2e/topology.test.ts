// Takes about 65 s.
import { topologySuite, withRig } from '../engine/suite.js';

withRig({ provider: 'l3', esp: 'userspace', engines: ['strongswan'] }, (rig) => topologySuite(rig, 'strongswan', {}));

// The devices and the path to the peer do not depend on the provider.
withRig({ provider: 'ovn', esp: 'userspace', engines: ['strongswan'] }, (rig) =>
  topologySuite(rig, 'strongswan', { only: [/^Transit/, /^NAT: .*IPv4/, /^Priority: the standby/] }),
);
