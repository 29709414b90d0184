/** The private keys, CRLs and CAs of our own chains that one charon has. They hold for all its configurations. */
import { pemOf } from '../../../ipsec/pki/pem.js';
import { type ViciClient, ViciRefusal } from '../../../wire/vici/client.js';
import type { PlannedCredentials } from './authentication.js';
import { Loaded } from './loaded.js';

export class LoadedCredentials {
  readonly #client: ViciClient;
  readonly #privateKeys: Loaded;
  readonly #authorities: Loaded;
  /** The CRLs that the daemon was last given, each with its error message if it refused. Unknown in an adopted one. */
  #crls: Map<string, string | undefined> | undefined;

  constructor(client: ViciClient) {
    this.#client = client;
    this.#privateKeys = new Loaded(
      (_, key) => client.command('load-key', key),
      (id) => client.command('unload-key', { id }),
    );
    this.#authorities = new Loaded(
      (name, authority) => client.command('load-authority', { [name]: authority }),
      (name) => client.command('unload-authority', { name }),
    );
  }

  async learn(): Promise<void> {
    this.#privateKeys.learn((await this.#client.command('get-keys')).keys);
    this.#authorities.learn((await this.#client.command('get-authorities')).authorities);
  }

  /** The error message for this CRL, if the daemon has refused it. */
  refusalOf(crl: string): string | undefined {
    return this.#crls?.get(crl);
  }

  /**
   * Returns true if removing a CRL has cleared all the daemon's credentials, so that its shared keys and configurations
   * must be loaded again. A private key that it refuses is no error here; authentication then fails.
   */
  async set({ privateKeys, authorities, crls }: PlannedCredentials): Promise<boolean> {
    const cleared = await this.#setCrls(new Set(crls.map(({ pem }) => pem)));
    if (cleared) await this.learn();
    for (const [loaded, wanted] of [
      [this.#privateKeys, privateKeys],
      [this.#authorities, authorities],
    ] as const) {
      await loaded.add(wanted);
      await loaded.drop(wanted);
    }
    return cleared;
  }

  /** A newer CRL replaces the older of its CA. There is no way to unload one but to clear all keys with it. */
  async #setCrls(wanted: ReadonlySet<string>): Promise<boolean> {
    const before = this.#crls;
    if (before?.size === wanted.size && [...wanted].every((crl) => before.has(crl))) return false;
    await this.#loadCrls(wanted);
    const listed = await this.#client.list('list-certs', 'list-cert', { type: 'X509_CRL' });
    if (listed.every(({ data }) => wanted.has(pemOf('X509 CRL', Buffer.from(`${data}`, 'base64'))))) return false;
    await this.#client.command('clear-creds');
    await this.#loadCrls(wanted);
    return true;
  }

  async #loadCrls(crls: ReadonlySet<string>): Promise<void> {
    const outcomes = new Map<string, string | undefined>();
    for (const data of crls) {
      try {
        await this.#client.command('load-cert', { type: 'X509_CRL', data });
        outcomes.set(data, undefined);
      } catch (error) {
        if (!(error instanceof ViciRefusal)) throw error;
        outcomes.set(data, error.message);
      }
    }
    this.#crls = outcomes;
  }
}
