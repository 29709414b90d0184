/** Remembers what each pass observed of a gateway's connections, for diagnostics and metrics. It changes nothing. */
import { type GatewaySpec, headersOf } from '../../contract/gateway-spec.js';
import { isEnabled, selectorsOf, type TunnelSpec } from '../../contract/tunnel-spec.js';
import type { BgpSession } from '../../model/bgp.js';
import type { DaemonRestart } from '../../model/daemon-restart.js';
import type { Inspection, PairView } from '../../model/diagnostics.js';
import type { TunnelState } from '../../model/status.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import type { SubnetPair } from '../ike/engine.js';
import { pairKey } from '../ike/planning.js';
import type { RoutingResult } from '../routing/stage.js';
import type { GatewayFiles } from '../stage/gateway-files.js';
import { bandwidthWarnings, readBandwidth } from './bandwidth.js';
import { authenticationWarnings, type CertificateInUse, certificatesInUse, viewOf } from './certificates.js';
import { TrafficCounters } from './traffic.js';
import { TunnelHistory } from './tunnel-history.js';

export class Inspector {
  readonly counters: TrafficCounters;
  readonly #log: Log;
  #known = new Map<string, { readonly connection: TunnelSpec | undefined; readonly history: TunnelHistory }>();
  readonly #bandwidths = new Map<string, Inspection['bandwidth']>();
  #observedAt = '';

  constructor(files: GatewayFiles, log: Log) {
    this.counters = new TrafficCounters(files);
    this.#log = log;
  }

  get states(): Map<string, TunnelState | undefined> {
    return new Map([...this.#known].map(([id, { history }]) => [id, history.state]));
  }

  /** By connection id, for those that have a BGP session. */
  get sessions(): Map<string, BgpSession> {
    return new Map(
      [...this.#known].flatMap(([id, { history }]) => (history.session ? [[id, history.session.view]] : [])),
    );
  }

  /** By connection id, for those that are enabled. */
  get certificates(): Map<string, CertificateInUse[]> {
    return new Map(
      [...this.#known].flatMap(([id, { connection, history }]) =>
        connection && isEnabled(connection) ? [[id, certificatesInUse(connection, history.snapshot?.peerChain)]] : [],
      ),
    );
  }

  /** The connections that have SAs, each with the number of its subnet pairs that are up. */
  get connectionsUp(): DaemonRestart['connections'] {
    return [...this.#known]
      .map(([id, { history }]) => ({ id, pairs_up: history.snapshot?.pairsUp.length ?? 0 }))
      .filter(({ pairs_up }) => pairs_up > 0);
  }

  /** Adds a reset to the connection's events. Returns false for a connection that does not run here. */
  noteReset(connectionId: string): boolean {
    const history = this.#known.get(connectionId)?.history;
    history?.add('reset', 'A reset was asked for.');
    return history !== undefined;
  }

  /** From now on, traffic is counted for exactly these connections. */
  countFor(connectionIds: readonly string[]): Promise<void> {
    return this.counters.open(connectionIds);
  }

  /**
   * Keeps the counters of the connections that were last recorded. `allCounted` says that every SA has just been read.
   */
  async saveCounters(allCounted: boolean): Promise<void> {
    await this.countFor([...this.#known.keys()]);
    if (allCounted) this.counters.endRound();
    await this.counters.save().catch((error) => this.#log.warn(`Could not save the counters: ${messageOf(error)}`));
  }

  /** A connection that has no state in the result is forgotten. */
  record(spec: GatewaySpec, { states, snapshots, sessions }: RoutingResult): void {
    const earlier = this.#known;
    this.#known = new Map();
    this.#observedAt = new Date().toISOString();
    const tunnels = new Map(spec.tunnels.map((tunnel) => [tunnel.id, tunnel]));
    for (const { id } of headersOf(spec)) {
      const state = states.get(id);
      if (!state) continue;
      const history = earlier.get(id)?.history ?? new TunnelHistory();
      history.note(state, snapshots.get(id), sessions?.get(id));
      this.#known.set(id, { connection: tunnels.get(id), history });
    }
    for (const id of this.#bandwidths.keys()) if (!this.#known.has(id)) this.#bandwidths.delete(id);
  }

  /** This runs a program, so it is no part of a pass, and is done only when someone asks. */
  async readBandwidth(connectionId: string, namespace: string): Promise<void> {
    const connection = this.#known.get(connectionId)?.connection;
    const bandwidth = connection && (await readBandwidth(namespace, connection));
    if (bandwidth) this.#bandwidths.set(connectionId, bandwidth);
    else this.#bandwidths.delete(connectionId);
  }

  inspect(connectionId: string): Inspection | null {
    const known = this.#known.get(connectionId);
    if (!known) return null;
    const enabled = [...this.#known.values()].flatMap((each) => each.connection ?? []).filter(isEnabled);
    const { snapshot, session, events } = known.history;
    const connection = snapshot?.connection ?? known.connection;
    const certificates = connection ? certificatesInUse(connection, snapshot?.peerChain) : [];
    const hasKey = snapshot?.ikeSas.length && connection?.authentication.type === 'psk';
    return {
      ...this.counters.totalsOf(connectionId),
      observed_at: this.#observedAt,
      engine: snapshot?.engine ?? null,
      ike_sas: snapshot?.ikeSas ?? [],
      child_sas: snapshot?.childSas ?? [],
      pairs: connection ? pairViews(connection, snapshot?.pairsUp ?? []) : [],
      events,
      key_in_use: hasKey ? (snapshot.usesNextKey ? 'next_psk' : 'psk') : null,
      certificates: certificates.map(viewOf),
      standby: snapshot?.standby ?? false,
      bgp: session?.view ?? null,
      bandwidth: this.#bandwidths.get(connectionId) ?? null,
      warnings: [
        ...(snapshot?.rekeyRefusal ? [{ code: 'rekey_refused', message: snapshot.rekeyRefusal }] : []),
        ...(session?.warnings ?? []),
        ...(connection ? authenticationWarnings(connection, certificates, Date.now()) : []),
        ...bandwidthWarnings(connectionId, enabled),
      ],
    };
  }
}

function pairViews(connection: TunnelSpec, pairsUp: readonly SubnetPair[]): PairView[] {
  const { local_cidrs, peer_cidrs } = selectorsOf(connection);
  const up = new Set(pairsUp.map(pairKey));
  return local_cidrs.flatMap((local) =>
    peer_cidrs.map((peer): PairView => ({ local, peer, state: up.has(pairKey({ local, peer })) ? 'up' : 'down' })),
  );
}
