import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

/** A certificate authority and a certificate that it has signed, as PEM texts and as `files` in `dir`. */
export async function makeCertificates(dir, name, altNames = 'IP:127.0.0.1') {
  const path = (file) => join(dir, `${name}-${file}.pem`);
  const make = (who, ...more) =>
    promisify(execFile)('openssl', [
      ...'req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' '),
      ...['-subj', `/CN=${name} ${who}`, '-keyout', path(`${who}-key`), '-out', path(who), ...more],
    ]);
  await make('ca');
  const extensions = ['-addext', `subjectAltName=${altNames}`, '-addext', 'basicConstraints=CA:FALSE'];
  await make('leaf', '-CA', path('ca'), '-CAkey', path('ca-key'), ...extensions);
  const files = { ca: path('ca'), cert: path('leaf'), key: path('leaf-key') };
  const [ca, cert, key] = Object.values(files).map((file) => readFileSync(file, 'utf8'));
  return { ca, cert, key, files };
}
