import { type GatewaySpec, headersOf, writeSpec } from '../../contract/gateway-spec.js';
import { anySpec, readAnySpec } from '../../contract/spec-v1.js';
import type { Sealer } from '../../runtime/sealer.js';
import type { GatewayFiles } from '../stage/gateway-files.js';

const FILE = 'desired';

/** The router as text, without what changes with every report. */
export function substanceOf(router: GatewaySpec): string {
  return JSON.stringify({ ...writeSpec(router), revision: 0, report_sequence: 0 });
}

/** A router's last desired state, sealed, so that an agent that starts while the server is away can look after it. */
export class SavedSpec {
  readonly #id: string;
  readonly #files: GatewayFiles;
  readonly #sealer: Sealer;
  #saved: string | undefined;

  constructor(id: string, files: GatewayFiles, sealer: Sealer) {
    this.#id = id;
    this.#files = files;
    this.#sealer = sealer;
  }

  /** Undefined if there is none, or none that this version can read. */
  async load(): Promise<GatewaySpec | undefined> {
    try {
      this.#saved = this.#sealer.unseal(this.#id, (await this.#files.read(FILE)) ?? '');
      return readAnySpec(anySpec.parse(JSON.parse(this.#saved)));
    } catch {
      return undefined;
    }
  }

  /** A router without a daemon needs no looking after, and is not kept. */
  async save(router: GatewaySpec): Promise<void> {
    const text = headersOf(router).length > 0 || router.routing.ha ? substanceOf(router) : '';
    // A router that was removed, and came back at once, has lost its folder since.
    if (text === this.#saved && (!text || (await this.#files.read(FILE)))) return;
    this.#saved = undefined;
    await this.#files.write(FILE, text && this.#sealer.seal(this.#id, text));
    this.#saved = text;
  }

  async remove(): Promise<void> {
    this.#saved = undefined;
    await this.#files.write(FILE, '');
  }
}
