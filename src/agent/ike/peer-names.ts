/**
 * Resolves the peers of one gateway that are given by DNS name.
 *
 * Look-ups run in the background, so that a slow one delays no other tunnel. A name is looked up only while its tunnel
 * is down: a tunnel that is up stays on its address. The answers are saved in a file, so that this also holds when the
 * agent restarts.
 */
import { z } from 'zod';
import { canonicalAddress, isAddress, isRemoteUnicast } from '../../model/addresses.js';
import { LONGEST_BACKOFF_MS } from '../../runtime/backoff.js';
import type { Resolver } from '../../runtime/resolver.js';
import type { GatewayFiles } from '../stage/gateway-files.js';

const FILE = 'peers.json';

const saved = z.record(z.string(), z.object({ name: z.string(), address: z.string().refine(isAddress) }));

interface Entry {
  readonly name: string;
  address?: string;
  /** Whether the last look-up found nothing usable. */
  failed: boolean;
  dueAt: number;
  /** Set while the tunnel has an SA with this address. */
  working?: boolean;
}

export interface PeerName {
  readonly connectionId: string;
  readonly name: string;
  readonly isUsable: (address: string) => boolean;
}

export class PeerNames {
  readonly #files: GatewayFiles;
  readonly #resolve: Resolver;
  readonly #onAnswer: () => void;
  #entries: Map<string, Entry> | undefined;
  #written = '{}';

  constructor(files: GatewayFiles, resolve: Resolver, onAnswer: () => void) {
    this.#files = files;
    this.#resolve = resolve;
    this.#onAnswer = onAnswer;
  }

  /** What is known of each of `peers`, by connection id. All others are forgotten. */
  async recall(peers: readonly PeerName[]): Promise<ReadonlyMap<string, Readonly<Entry>>> {
    const known = this.#entries ?? (await this.#read());
    this.#entries = new Map(
      peers.map(({ connectionId, name }) => {
        const entry = known.get(connectionId);
        return [connectionId, entry?.name === name ? entry : { name, failed: false, dueAt: 0 }];
      }),
    );
    await this.#write(this.#entries);
    return this.#entries;
  }

  /** For a tunnel that is at least partly up: keeps its address, whatever a look-up that is under way finds. */
  keep({ connectionId }: PeerName): void {
    const entry = this.#entries?.get(connectionId);
    if (entry) entry.working = true;
  }

  /** For a tunnel that is down: looks its peer up again if that is due. Returns the time until the next look-up. */
  refresh({ connectionId, isUsable }: PeerName): number {
    const entry = this.#entries?.get(connectionId);
    if (!entry) return Number.POSITIVE_INFINITY;
    entry.working = false;
    if (entry.dueAt <= performance.now()) {
      entry.dueAt = performance.now() + LONGEST_BACKOFF_MS;
      void this.#resolve(entry.name).then((found) => {
        if (entry.working) return;
        const usable = found
          .filter((each) => isAddress(each) && isRemoteUnicast(each) && isUsable(each))
          .map(canonicalAddress)
          .sort();
        // If the name has several addresses, they are tried in turn.
        entry.address = usable[(usable.indexOf(entry.address ?? '') + 1) % usable.length] ?? entry.address;
        entry.failed = usable.length === 0;
        this.#onAnswer();
      });
    }
    return entry.dueAt - performance.now();
  }

  async #read(): Promise<Map<string, Entry>> {
    try {
      this.#written = (await this.#files.read(FILE)) ?? '{}';
      const entries = Object.entries(saved.parse(JSON.parse(this.#written)));
      return new Map(entries.map(([id, entry]) => [id, { ...entry, failed: false, dueAt: 0 }]));
    } catch {
      // Without the file, the names are simply looked up again.
      return new Map();
    }
  }

  async #write(entries: ReadonlyMap<string, Entry>): Promise<void> {
    const answered = [...entries].flatMap(([id, { name, address }]) => (address ? [[id, { name, address }]] : []));
    const text = JSON.stringify(Object.fromEntries(answered));
    if (text === this.#written) return;
    // Without the file, the next agent looks the names up again.
    await this.#files.write(FILE, text).catch(() => undefined);
    this.#written = text;
  }
}
