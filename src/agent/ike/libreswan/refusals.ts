/** Says which tunnels pluto cannot run as they are meant, alone or beside the others. Pure. */
import { policiesOf, pskOf } from '../../../contract/tunnel-spec.js';
import type { Certificate } from '../../../ipsec/pki/certificate.js';
import { canRender, childProposal, ikeProposal } from '../../../ipsec/render/libreswan.js';
import { findProgram } from '../../../linux/programs.js';
import { offerOf } from '../../../model/algorithms.js';
import { type Down, down } from '../../../model/status.js';
import { conflictingPpks, conflictingTunnels, KEY_CONFLICT, PPK_CONFLICT } from '../credential-conflicts.js';
import { credentialsOf } from '../credentials.js';
import { CRL_CONFLICT, conflictingCrls } from '../crls.js';
import type { Tunnel } from '../engine.js';
import { identitiesOf } from '../planning.js';
import { compareVersions } from '../versions.js';
import { isRsa, nicknameOf, rootsOf } from './authentication.js';

/** All the text of a conn must fit in one message of 4,096 bytes to the daemon. */
const MAX_PROPOSAL_CHARACTERS = 3000;

const refusal = (detail: string): Down => down('unsupported_on_host', detail);

const POLICY_CONFLICT = refusal(
  'Another connection of this router has the same peer_address but other IKE algorithms, which Libreswan cannot keep apart; use one IKE policy, and a ppk for both or neither.',
);

export const ADDRESS_CONFLICT = refusal(
  'The peer calls from the peer_address of another connection that has other IKE algorithms, which Libreswan cannot keep apart; use one IKE policy, and a ppk for both or neither.',
);

const CA_CONFLICT = refusal(
  'Another connection of this router has other root CAs in its peer_ca, which Libreswan cannot keep apart; use the same for both, or strongSwan.',
);

const SUBJECT_CONFLICT = refusal(
  'Another connection of this router has another certificate with the same subject, which Libreswan cannot keep apart; use one for both.',
);

const METHOD_CONFLICT = refusal(
  'Another connection of this router has the same local_id and peer_id but another certificate or ppk; use the same, or other identities.',
);

/** By connection id. `isInUse` says whether the daemon has a conn for the tunnel's peer. It trusts `roots`. */
export function refusalsOf<T extends Tunnel>(
  wanted: readonly T[],
  version: string,
  isInUse: (tunnel: T) => boolean,
  roots?: string,
): Map<string, Down> {
  const refused = new Map<string, Down>();
  for (const tunnel of wanted) {
    const why = whyUnsupported(tunnel, version);
    if (why) refused.set(tunnel.connection.id, refusal(why));
  }
  const left = (): T[] => wanted.filter(({ connection }) => !refused.has(connection.id));
  const refuse = (tunnels: readonly T[], why: Down): void => {
    for (const { connection } of tunnels) refused.set(connection.id, why);
  };
  const refuseConflicts = (subjectOf: (tunnel: T) => string, wantedBy: (tunnel: T) => string, why: Down): void =>
    refuse(conflictingTunnels(left(), subjectOf, wantedBy, isInUse), why);
  const leafOf = ({ connection }: T): Certificate | undefined => credentialsOf(connection)?.chain[0];
  const rootsIn = ({ connection }: T): string => rootsOf(credentialsOf(connection)?.cas ?? []);
  const nicknameIn = (tunnel: T): string => [leafOf(tunnel) ?? []].flat().map(nicknameOf).join();
  refuseConflicts(identitiesOf, (each) => JSON.stringify([nicknameIn(each), each.connection.ppk]), METHOD_CONFLICT);
  refuseConflicts(identitiesOf, ({ connection }) => pskOf(connection) ?? '', KEY_CONFLICT);
  refuse(conflictingPpks(left(), isInUse), PPK_CONFLICT);
  refuse(
    conflictingTunnels(
      left().filter(leafOf),
      () => '',
      rootsIn,
      (each) => rootsIn(each) === roots,
    ),
    CA_CONFLICT,
  );
  refuse(conflictingCrls(left()), CRL_CONFLICT);
  refuseConflicts(nicknameIn, (each) => leafOf(each)?.fingerprint ?? '', SUBJECT_CONFLICT);
  // The daemon picks an IKE proposal by the addresses alone, does not check it again once it knows the peer's identity,
  // and puts a new child on any IKE SA that it has.
  refuseConflicts(pathOf, ikeAlgorithmsOf, POLICY_CONFLICT);
  return refused;
}

/** All that the daemon settles before it knows who the peer is. From version 5 on, that includes whether a PPK is used. */
export function ikeAlgorithmsOf({ connection }: Tunnel): string {
  const { version, mode } = connection.ike;
  return `${version === 'v1' ? mode : version} ${ikeProposal(policiesOf(connection).ikepolicy)}${connection.ppk ? ' ppk' : ''}`;
}

function pathOf({ localAddress, peerAddress, connection }: Tunnel): string {
  return `${localAddress} ${peerAddress} ${connection.ike.version}`;
}

function whyUnsupported({ connection, localId, peerId }: Tunnel, version: string): string | undefined {
  if (!canRender(localId) || !canRender(peerId))
    return 'Libreswan cannot use this local_id or peer_id; use an address, a name, an e-mail address, a DN or a keyid.';
  const { device, ike, child } = connection;
  // The daemon would install the SAs without the interface's id, and the tunnel would be up and carry nothing.
  if (device !== undefined && child.protocol === 'ah' && compareVersions(version, '5.2') < 0)
    return 'Before version 5.2, Libreswan cannot run the transform_protocol ah in a route-based tunnel, or with a priority or NAT; use esp.';
  const [leaf] = credentialsOf(connection)?.chain ?? [];
  if (leaf && ike.version === 'v1' && !isRsa(leaf))
    return 'Libreswan cannot use an ECDSA certificate with IKEv1; use IKEv2, or an RSA key.';
  if (leaf && !findProgram('openssl'))
    return 'The host of the router does not have openssl, which certificate_id needs with Libreswan; tell the operator.';
  const policies = policiesOf(connection);
  if (ike.version === 'v1' && ike.mode === 'aggressive' && offerOf(policies.ikepolicy).groups.length > 1)
    return 'Libreswan cannot run extra_pfs in an IKE policy with aggressive mode; remove that, or use main mode.';
  if (ikeProposal(policies.ikepolicy).length + childProposal(policies).length > MAX_PROPOSAL_CHARACTERS)
    return 'Libreswan cannot list so many combinations of algorithms; shorten extra_encryption_algorithms, extra_auth_algorithms or extra_pfs, or use IKEv2.';
  return undefined;
}
