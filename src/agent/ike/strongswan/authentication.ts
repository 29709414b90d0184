/** The part of a plan that concerns certificates and PPKs. Pure. */
import { certificateOf } from '../../../contract/tunnel-spec.js';
import type { Crl } from '../../../ipsec/pki/crl.js';
import { keyIdOf } from '../../../ipsec/pki/keys.js';
import { identityText } from '../../../ipsec/render/strongswan.js';
import { type Down, down } from '../../../model/status.js';
import type { Message } from '../../../wire/vici/message.js';
import { conflictingPpks, conflictingTunnels, PPK_CONFLICT } from '../credential-conflicts.js';
import { credentialsOf } from '../credentials.js';
import { CRL_CONFLICT, conflictingCrls, newestCrls } from '../crls.js';
import type { Tunnel } from '../engine.js';
import { identitiesOf } from '../planning.js';
import { ppkName } from '../sa-names.js';

/** The least length of each key in the peer's chain, and the hashes that its signatures may have. The daemon reads 63 characters. */
const STRONG_KEYS = 'rsa-2048-ecdsa-256-pubkey-sha256-sha384-sha512-rsa/pss-sha256';

const OLD_DAEMON = down(
  'unsupported_on_host',
  "The router's IKE daemon was started without the plugins for certificates; ask the operator to run culvert restart-daemons.",
);

const CA_CONFLICT = down(
  'unsupported_on_host',
  'Another connection of this router has the peer_address %any and the same identities, but another certificate or peer_ca; give both the same.',
);

/** What the daemon holds for all its configurations together. */
export interface PlannedCredentials {
  /** The messages for `load-key` and `load-authority`, by the names that the daemon lists. */
  readonly privateKeys: ReadonlyMap<string, Message>;
  readonly authorities: ReadonlyMap<string, Message>;
  readonly crls: readonly Crl[];
}

/** By connection id. `takesCertificates` is false for a daemon that an earlier release has started. */
export function authenticationRefusals(
  tunnels: readonly Tunnel[],
  {
    salt,
    loaded,
    takesCertificates = true,
  }: { salt: string; loaded: ReadonlySet<string>; takesCertificates?: boolean },
): [string, Down][] {
  const refuse = (some: readonly Tunnel[], why: Down): [string, Down][] =>
    some.map(({ connection }) => [connection.id, why]);
  const certified = tunnels.filter(({ connection }) => certificateOf(connection));
  // These have one configuration for each pair of identities, whatever their certificates.
  const anyPeers = certified.filter(({ connection }) => connection.peer.type === 'any');
  const certificatesOf = ({ connection }: Tunnel): string =>
    `${certificateOf(connection)?.chain}${certificateOf(connection)?.peer_ca}`;
  return [
    ...refuse(
      conflictingPpks(tunnels, (tunnel) => loaded.has(ppkName(salt, tunnel))),
      PPK_CONFLICT,
    ),
    ...refuse(
      conflictingTunnels(anyPeers, identitiesOf, certificatesOf, () => false),
      CA_CONFLICT,
    ),
    ...refuse(conflictingCrls(certified), CRL_CONFLICT),
    ...refuse(takesCertificates ? [] : certified, OLD_DAEMON),
  ];
}

/** Without `cacerts` the daemon would accept any CA that it knows, also one of another connection. */
export function authenticationSettings({ connection, localId, peerId }: Tunnel): Message {
  const [local, remote] = [{ id: identityText(localId) }, { id: identityText(peerId) }];
  const ppk = connection.ppk && { ppk_id: connection.ppk.id, ppk_required: 'yes' };
  if (!certificateOf(connection))
    return { local: { auth: 'psk', ...local }, remote: { auth: 'psk', ...remote }, ...ppk };
  const { chain: [leaf] = [], cas = [] } = credentialsOf(connection) ?? {};
  if (!leaf || cas.length === 0) throw new Error(`Connection ${connection.id} cannot run without its certificates.`);
  return {
    local: { auth: 'pubkey', ...local, certs: [leaf.pem] },
    remote: { auth: STRONG_KEYS, ...remote, cacerts: cas.map(({ pem }) => pem) },
    send_cert: 'always',
    ...ppk,
  };
}

/** The messages for `load-shared`, by name. */
export function plannedPpks(tunnels: readonly Tunnel[], salt: string): [string, Message][] {
  return tunnels.flatMap((tunnel) => {
    const [{ ppk }, id] = [tunnel.connection, ppkName(salt, tunnel)];
    return ppk ? [[id, { id, type: 'PPK', data: ppk.key, owners: [ppk.id] }]] : [];
  });
}

/** The CAs of our own chain are loaded so that the daemon can send them. No configuration's `cacerts` names them. */
export function plannedCredentials(tunnels: readonly Tunnel[]): PlannedCredentials {
  const [privateKeys, authorities] = [new Map<string, Message>(), new Map<string, Message>()];
  const all = tunnels.flatMap(({ connection }) => credentialsOf(connection) ?? []);
  for (const [[leaf, ...issuers], data] of new Map(all.map(({ chain, privateKey }) => [chain, privateKey]))) {
    if (leaf) privateKeys.set(keyIdOf(leaf.publicKey), { type: 'any', data });
    for (const { fingerprint, pem } of issuers) authorities.set(`ca-${fingerprint}`, { cacert: pem });
  }
  return { privateKeys, authorities, crls: newestCrls(tunnels) };
}
