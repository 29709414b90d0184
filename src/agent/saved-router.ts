import { readFile, rm } from 'node:fs/promises';
import { type DesiredRouter, desiredRouter } from '../contract/desired.js';
import { swapFile } from '../runtime/replace-file.js';
import type { Sealer } from '../runtime/sealer.js';

/** The router as text, without what changes with every report. */
export function substanceOf(router: DesiredRouter): string {
  return JSON.stringify({ ...router, revision: 0, report_sequence: 0 });
}

/** A router's last desired state, sealed, so that an agent that starts while the server is away can look after it. */
export class SavedRouter {
  readonly #id: string;
  readonly #path: string;
  readonly #sealer: Sealer;
  #saved: string | undefined;

  constructor(id: string, path: string, sealer: Sealer) {
    this.#id = id;
    this.#path = path;
    this.#sealer = sealer;
  }

  /** Undefined if there is none, or none that this version can read. */
  async load(): Promise<DesiredRouter | undefined> {
    try {
      this.#saved = this.#sealer.unseal(this.#id, await readFile(this.#path, 'utf8'));
      return desiredRouter.parse(JSON.parse(this.#saved));
    } catch {
      return undefined;
    }
  }

  /** A router without a daemon needs no looking after, and is not kept. */
  async save(router: DesiredRouter): Promise<void> {
    const text = router.vpnservices.length > 0 || router.routing.ha ? substanceOf(router) : '';
    if (text === this.#saved) return;
    // An outdated one must not be left for the next agent if the disk is full.
    await rm(this.#path, { force: true });
    this.#saved = undefined;
    if (text) await swapFile(this.#path, this.#sealer.seal(this.#id, text));
    this.#saved = text;
  }

  async remove(): Promise<void> {
    this.#saved = undefined;
    await rm(this.#path, { force: true });
  }
}
