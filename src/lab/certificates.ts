/** A throw-away certificate authority, with all its files in one folder. */
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../linux/run.js';

/** Paths of PEM files. */
export interface Credentials {
  readonly key: string;
  readonly cert: string;
  readonly ca: string;
}

export class Authority {
  readonly #dir: string;
  readonly #wanted = new Map<string, readonly string[]>();

  constructor(dir: string) {
    this.#dir = dir;
  }

  /** Where `issue` will put the files of a certificate with this common name, which is good for these addresses. */
  order(name: string, addresses: readonly string[] = []): Credentials {
    this.#wanted.set(name, addresses);
    return this.#filesOf(name);
  }

  async issue(): Promise<void> {
    mkdirSync(this.#dir, { recursive: true });
    const own = this.#filesOf('ca');
    await this.#make('ca', []);
    for (const [name, addresses] of this.#wanted) {
      const names = [`DNS:${name}`, ...addresses.map((address) => `IP:${address}`)];
      await this.#make(name, [
        ...['-CA', own.cert, '-CAkey', own.key],
        ...['-addext', 'basicConstraints=critical,CA:FALSE', '-addext', `subjectAltName=${names.join(',')}`],
      ]);
    }
  }

  #make(name: string, more: readonly string[]): Promise<string> {
    const { key, cert } = this.#filesOf(name);
    return run('openssl', [
      ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-days', '365'],
      ...['-subj', `/CN=${name}`, '-keyout', key, '-out', cert, ...more],
    ]);
  }

  #filesOf(name: string): Credentials {
    const path = (file: string): string => join(this.#dir, file);
    return { key: path(`${name}.key`), cert: path(`${name}.pem`), ca: path('ca.pem') };
  }
}
