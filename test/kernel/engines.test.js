// The engine suite on a kernel with ESP. Under l3 that is scenario 2, and under ovn scenario 1.
import { engineSuite, withRig } from '../engine/suite.js';

const brief = !process.env.CULVERT_THOROUGH;
const BOTH = ['strongswan', 'libreswan'];

/** What CI has time for: where the engines, or the kernel and user space, differ. test/e2e runs all of it in user space. */
const inCi = (...patterns) => (brief ? patterns : undefined);
const AGAINST_BOTH = /^A1, A3: (IKEv2.*strongswan|IKEv1.*libreswan)/;
const ONLY_IN_KERNEL = /^A1: (AH|transport mode) with IKEv2.*strongswan/;
const SEALED = /^C[48]:/;

withRig({ provider: 'l3', esp: 'kernel', engines: BOTH, brief }, (rig) => {
  engineSuite(rig, 'strongswan', {
    peers: BOTH,
    only: inCi(AGAINST_BOTH, ONLY_IN_KERNEL, /NAT rule/, SEALED, /a trap/, /^Repair: routes/),
  });
  engineSuite(rig, 'libreswan', {
    peers: BOTH,
    only: inCi(
      AGAINST_BOTH,
      ONLY_IN_KERNEL,
      /^A2: with IKEv2 and (bi-directional.* key|response-only.* subnet) gives/,
      /^A5.*IKEv1.*strongswan/,
      /^A9/,
      /seeded/,
      /^B1, B4: with IKEv2/,
      /^Diagnostics: with IKEv2/,
      /^Download: IKEv2.*libreswan/,
      SEALED,
      /^C[39]/,
      /^Repair: (routes|on a read-only)/,
    ),
  });
});

withRig({ provider: 'ovn', esp: 'kernel', engines: BOTH, brief }, (rig) => {
  engineSuite(rig, 'strongswan', { peers: ['strongswan'], only: inCi(/^A1, A3: IKEv2/, SEALED) });
  if (!brief) engineSuite(rig, 'libreswan', { peers: ['strongswan'] });
});

if (!brief) {
  withRig({ provider: 'l3', esp: 'userspace', engines: ['strongswan'] }, (rig) =>
    engineSuite(rig, 'strongswan', { peers: ['libreswan'], only: [/against libreswan/] }),
  );
}
