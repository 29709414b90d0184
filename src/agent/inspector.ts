/** What a router's worker remembers of its connections, for whoever asks, and what they have asked it to do. */
import type { DesiredConnection, DesiredRouter } from '../contract/desired.js';
import type { Inspection } from '../model/diagnostics.js';
import type { TunnelState } from '../model/status.js';
import { messageOf } from '../runtime/failure.js';
import type { Log } from '../runtime/log.js';
import type { Errands, Outlook } from './engines/engine.js';
import { pairViews } from './engines/planning.js';
import { Journal } from './journal.js';
import type { RouterFiles } from './router-files.js';
import { TrafficLedger } from './traffic.js';
import { connectionsOf } from './tunnels.js';

export class Inspector {
  readonly ledger: TrafficLedger;
  readonly #log: Log;
  readonly #resets = new Set<string>();
  #known = new Map<string, { readonly connection: DesiredConnection; readonly journal: Journal }>();
  #onlookers = 0;
  #observedAt = '';

  constructor(files: RouterFiles, log: Log) {
    this.ledger = new TrafficLedger(files);
    this.#log = log;
  }

  get states(): Map<string, TunnelState | undefined> {
    return new Map([...this.#known].map(([id, { journal }]) => [id, journal.state]));
  }

  /** Every look is thorough until `run` has ended. */
  async wantEverything(run: () => Promise<void>): Promise<void> {
    this.#onlookers += 1;
    await run().finally(() => {
      this.#onlookers -= 1;
    });
  }

  /** False for a connection that is not here. */
  wantReset(connectionId: string): boolean {
    const journal = this.#known.get(connectionId)?.journal;
    journal?.add('reset', 'A reset was asked for.');
    if (journal) this.#resets.add(connectionId);
    return journal !== undefined;
  }

  /** Runs one `look` at the daemon with what has been asked for, and records what it saw. */
  async watch(router: DesiredRouter, look: (errands: Omit<Errands, 'verify'>) => Promise<Outlook>): Promise<Outlook> {
    const errands = { thorough: this.#onlookers > 0, resets: new Set(this.#resets) };
    await this.ledger.open(connectionsOf(router).map(({ connection }) => connection.id));
    const outlook = await look(errands);
    for (const id of errands.resets) this.#resets.delete(id);
    this.note(router, outlook);
    if (errands.thorough) this.ledger.settle();
    await this.ledger.save().catch((error) => this.#log.warn(`Could not save the counters: ${messageOf(error)}`));
    return outlook;
  }

  note(router: DesiredRouter, { states, sightings }: Pick<Outlook, 'states' | 'sightings'>): void {
    const earlier = this.#known;
    this.#known = new Map();
    this.#observedAt = new Date().toISOString();
    for (const { connection } of connectionsOf(router)) {
      const state = states.get(connection.id);
      if (!state) continue;
      const journal = earlier.get(connection.id)?.journal ?? new Journal();
      journal.note(state, sightings.get(connection.id));
      this.#known.set(connection.id, { connection, journal });
    }
  }

  inspect(connectionId: string): Inspection | null {
    const known = this.#known.get(connectionId);
    if (!known) return null;
    const { sighting, events } = known.journal;
    return {
      ...this.ledger.statementOf(connectionId),
      observed_at: this.#observedAt,
      engine: sighting?.engine ?? null,
      ike_sas: sighting?.ikeSas ?? [],
      child_sas: sighting?.childSas ?? [],
      pairs: pairViews(sighting?.connection ?? known.connection, sighting?.carried ?? []),
      events,
    };
  }
}
