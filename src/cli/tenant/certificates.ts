/** Turns the flags for certificates into fields and a certificate resource. */
import { isDeepStrictEqual } from 'node:util';
import type { Client, View } from '../../client/api-client.js';
import type { Fields } from '../../client/parts.js';
import { certificate } from '../../model/certificates.js';
import { SetupError } from '../../runtime/failure.js';
import type { CertificateFlags, RequestFlags } from './certificate-options.js';
import { findOne } from './session.js';
import { NONE, type SettingFlags } from './setting-options.js';

export interface CertificateSettings {
  /** The connection's own fields. */
  readonly fields: Fields;
  /** The fields of a certificate that is to be made, or only the `chain` that renews the connection's. */
  readonly certificate: Fields | undefined;
}

export async function certificateSettingsOf(api: Client, flags: CertificateFlags): Promise<CertificateSettings> {
  const { certFile, keyFile, peerCaFile, peerCrlFile } = flags;
  // The X.509 library takes as long to load as the rest of a command.
  const { private_key, chain, peer_ca, peer_crl } =
    (certFile ?? keyFile ?? peerCaFile ?? peerCrlFile) === undefined
      ? NO_FILES
      : (await import('./certificate-files.js')).readPemFiles(flags);
  if (private_key && !chain) throw new SetupError('--key-file needs its certificate; give --cert-file too.');
  const chosen =
    flags.certificate === NONE ? null : flags.certificate && (await findOne(api, certificate, flags.certificate)).id;
  return {
    fields: { certificate_id: chosen, peer_ca, peer_crl: flags.dropPeerCrl ? null : peer_crl },
    certificate: requestOf(flags) ?? (chain ? { chain, ...(private_key && { private_key }) } : undefined),
  };
}

const NO_FILES = { private_key: undefined, chain: undefined, peer_ca: undefined, peer_crl: undefined };

/** The fields of a certificate whose key the server makes. Undefined without `--cert-subject`. */
export function requestOf({ certSubject, certAltName, keyType }: RequestFlags): Fields | undefined {
  if (certSubject === undefined && (certAltName || keyType))
    throw new SetupError('--cert-alt-name and --key-type describe a new key; give --cert-subject too.');
  if (certSubject === undefined) return undefined;
  return {
    subject: certSubject,
    ...(certAltName && { subject_alt_names: certAltName }),
    ...(keyType && { key_type: keyType }),
  };
}

export function isRenewal(wanted: Fields): boolean {
  return !wanted.private_key && !wanted.subject;
}

/** Whether the certificate `id` is not the wanted one. A chain stands for its key, which cannot be read back. */
export async function differsFrom(api: Client, id: unknown, { private_key, ...wanted }: Fields): Promise<boolean> {
  if (typeof id !== 'string') return true;
  const now = await api.show(certificate, id);
  const comparable = (value: unknown): unknown =>
    typeof value === 'string' ? value.split(/(?=-----BEGIN)/).sort() : value;
  return Object.entries(wanted).some(([field, value]) => !isDeepStrictEqual(comparable(value), comparable(now[field])));
}

/** The request of the connection's certificate, for as long as that has no chain. */
export async function openRequestOf(api: Client, { certificate_id }: View): Promise<string | undefined> {
  const found = typeof certificate_id === 'string' ? await api.show(certificate, certificate_id) : undefined;
  return found?.chain === null && typeof found.csr === 'string' ? found.csr : undefined;
}

/** The API would refuse these too, but in the words of its fields. */
export function checkChangeOfMethod(connection: View, flags: SettingFlags): void {
  if (flags.ppkId && !connection.ppk_id && !flags.ppkFile && !flags.newPpk)
    throw new SetupError('--ppk-id needs its key; give --new-ppk or --ppk-file too.');
  if (connection.certificate_id && (flags.certificate === NONE) !== (flags.pskFile !== undefined))
    throw new SetupError(`To go from the certificate to a key, give both --certificate ${NONE} and --psk-file.`);
}
