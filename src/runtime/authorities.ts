/**
 * The certificate authorities that are trusted where no option names one.
 *
 * Node.js has a list of its own and does not read the system's. Deployment tools add a cloud's private authority to the
 * system's list, where OpenStack's services find it, so Culvert trusts both.
 */
import { existsSync, readFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';

/** Debian's and Ubuntu's, Fedora's and Rocky's, and SUSE's. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
];

/** PEM text. `SSL_CERT_FILE` replaces the system's list, as it does for OpenSSL. */
export function defaultAuthorities(env: NodeJS.ProcessEnv = process.env): string {
  const files = [env.SSL_CERT_FILE || SYSTEM_BUNDLES.find(existsSync), env.NODE_EXTRA_CA_CERTS];
  const texts = files.flatMap((file) => (file && existsSync(file) ? readFileSync(file, 'utf8') : []));
  return [...rootCertificates, ...texts].join('\n');
}

/** OpenSSL's reasons for a certificate that no trusted authority has signed. */
const UNKNOWN_AUTHORITY =
  /self.signed certificate|unable to verify the first certificate|unable to get (local )?issuer/;

/** What is wrong with a peer's certificate, from the text of the error. Some libraries do not keep its code. */
export function certificateFault(message: string): 'authority' | 'name' | undefined {
  if (UNKNOWN_AUTHORITY.test(message)) return 'authority';
  return message.includes("does not match certificate's altnames") ? 'name' : undefined;
}
