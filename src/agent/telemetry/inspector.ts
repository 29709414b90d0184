/** What a router's worker remembers of its connections, for whoever asks, and what they have asked it to do. */

import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { headersOf } from '../../contract/gateway-spec.js';
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import type { Inspection } from '../../model/diagnostics.js';
import type { TunnelState } from '../../model/status.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import type { IkeResult, Requests } from '../ike/engine.js';
import { pairViews } from '../ike/planning.js';
import type { GatewayFiles } from '../stage/gateway-files.js';
import { Journal } from './journal.js';
import { TrafficLedger } from './traffic.js';

export class Inspector {
  readonly ledger: TrafficLedger;
  readonly #log: Log;
  readonly #resets = new Set<string>();
  #known = new Map<string, { readonly connection: TunnelSpec | undefined; readonly journal: Journal }>();
  #onlookers = 0;
  #observedAt = '';

  constructor(files: GatewayFiles, log: Log) {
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
  async watch(
    router: GatewaySpec,
    look: (requests: Omit<Requests, 'verify'>) => Promise<IkeResult>,
  ): Promise<IkeResult> {
    const requests = { detailed: this.#onlookers > 0, resets: new Set(this.#resets) };
    await this.ledger.open(headersOf(router).map(({ id }) => id));
    const outlook = await look(requests);
    for (const id of requests.resets) this.#resets.delete(id);
    this.note(router, outlook);
    if (requests.detailed) this.ledger.endRound();
    await this.ledger.save().catch((error) => this.#log.warn(`Could not save the counters: ${messageOf(error)}`));
    return outlook;
  }

  note(router: GatewaySpec, { states, snapshots }: Pick<IkeResult, 'states' | 'snapshots'>): void {
    const earlier = this.#known;
    this.#known = new Map();
    this.#observedAt = new Date().toISOString();
    const specs = new Map(router.tunnels.map((tunnel) => [tunnel.id, tunnel]));
    for (const { id } of headersOf(router)) {
      const state = states.get(id);
      if (!state) continue;
      const journal = earlier.get(id)?.journal ?? new Journal();
      journal.note(state, snapshots.get(id));
      this.#known.set(id, { connection: specs.get(id), journal });
    }
  }

  inspect(connectionId: string): Inspection | null {
    const known = this.#known.get(connectionId);
    if (!known) return null;
    const { snapshot, events } = known.journal;
    const connection = snapshot?.connection ?? known.connection;
    return {
      ...this.ledger.totalsOf(connectionId),
      observed_at: this.#observedAt,
      engine: snapshot?.engine ?? null,
      ike_sas: snapshot?.ikeSas ?? [],
      child_sas: snapshot?.childSas ?? [],
      pairs: connection ? pairViews(connection, snapshot?.pairsUp ?? []) : [],
      events,
    };
  }
}
