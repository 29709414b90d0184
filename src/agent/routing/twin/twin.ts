/**
 * A gateway's part in a pair: the marks that pass packets to the other gateway, and the election.
 *
 * A gateway stands for election only while one of its own tunnels can carry traffic. So traffic does not go round by a
 * gateway that has none, and one that comes back cannot take the address before its tunnels are up.
 */
import type { GatewaySpec } from '../../../contract/gateway-spec.js';
import type { TwinReport, TwinState } from '../../../contract/twin-spec.js';
import { applyTable, deleteTable, type Table } from '../../../linux/nftables.js';
import { type Rule, setPolicyRouting } from '../../../linux/policy-routing.js';
import { backoffMs } from '../../../runtime/backoff.js';
import { messageOf } from '../../../runtime/failure.js';
import type { Log } from '../../../runtime/log.js';
import type { Links } from '../../datapath/datapath.js';
import type { ActiveSa } from '../../ike/engine.js';
import { KernelPart } from '../../ike/kernel-part.js';
import { Readiness } from '../../ike/readiness.js';
import { PROTOCOLS } from '../../ike/routing-plan.js';
import type { StageContext } from '../../stage/stage.js';
import { Election } from './election.js';
import { planTwin, type TwinPlan } from './plan.js';
import { TWIN_TABLE, twinRoutingRules, twinTable } from './table.js';

/** How long the routers may take to follow the address to the other gateway. */
const HANDOVER_MS = 1000;

export interface OwnTunnels {
  /** The SAs that may take traffic. */
  readonly activeSas: readonly ActiveSa[];
  /** The ids of the connections whose BGP routes may. */
  readonly learning: ReadonlySet<string>;
}

export interface TwinFacts {
  /** Whether BGP with the twin is up. */
  readonly linked: boolean;
  /** The ids of the gateway's BGP connections that have no route. */
  readonly withoutRoutes: ReadonlySet<string>;
}

interface Elected {
  readonly report: TwinReport;
  readonly recheckInMs: number;
}

export class Twin {
  readonly #election: Election;
  readonly #rules: KernelPart<readonly Rule[]>;
  readonly #table: KernelPart<Table>;
  readonly #log: Log;
  readonly #readiness = new Readiness();
  /** The gateway's SAs that the plan counts on, and when another becomes ready. */
  #usable: readonly ActiveSa[] = [];
  #readyInMs = Number.POSITIVE_INFINITY;
  #failures = 0;
  #drainingSince: number | undefined;
  #introduced = false;

  constructor(context: StageContext, namespace: string) {
    const place = { files: context.files, namespace };
    this.#log = context.log;
    this.#election = new Election(context, namespace);
    this.#rules = new KernelPart('twin-rules', place, (rules = []) =>
      setPolicyRouting(namespace, PROTOCOLS.twin, { rules, routes: [] }),
    );
    this.#table = new KernelPart('twin-marks', place, (table) =>
      table ? applyTable(namespace, TWIN_TABLE, table) : deleteTable(namespace, TWIN_TABLE),
    );
  }

  /** Marks the packets that the twin is to carry. Without a twin it removes everything, and gives no plan. */
  async route(
    spec: GatewaySpec,
    links: Links | undefined,
    { activeSas, learning }: OwnTunnels,
    verify: boolean,
  ): Promise<TwinPlan | undefined> {
    if (!links || !spec.twin || !spec.routing.twin) return void (await this.remove());
    const { isReady, recheckInMs } = this.#readiness.update(spec.tunnels, activeSas, performance.now());
    [this.#usable, this.#readyInMs] = [activeSas.filter(isReady), recheckInMs];
    const plan = planTwin(spec, this.#usable, learning);
    if (!plan) return undefined;
    if (verify) for (const part of [this.#rules, this.#table]) part.forget();
    await this.#rules.set(twinRoutingRules(plan));
    await this.#table.set(twinTable(plan, links.layout.inside[0] ?? ''));
    return plan;
  }

  /** A fault of keepalived's keeps the gateway out of the election, and fails no connection. */
  async elect(spec: GatewaySpec, plan: TwinPlan, links: Links, facts: TwinFacts, verify: boolean): Promise<Elected> {
    const { linked, withoutRoutes } = facts;
    const carries = this.#usable.some(({ connectionId }) => !withoutRoutes.has(connectionId));
    if (!spec.twin?.draining) this.#drainingSince = undefined;
    try {
      const { state, recheckInMs = this.#readyInMs } = spec.twin?.draining
        ? await this.#drain(spec)
        : { state: await this.#stand(plan, links, carries, verify) };
      this.#failures = 0;
      return { report: { state, linked }, recheckInMs };
    } catch (error) {
      this.#failures += 1;
      this.#log.warn(`The election failed: ${messageOf(error)}`);
      return { report: { state: 'idle', linked }, recheckInMs: backoffMs(this.#failures) };
    }
  }

  leaveElection(): Promise<void> {
    return this.#election.leave();
  }

  async #stand({ link, shared }: TwinPlan, links: Links, carries: boolean, verify: boolean): Promise<TwinState> {
    // One that started before its port is connected would hear no other, and so take the address.
    if (!carries || !(links.connected || (await this.#election.isRunning()))) {
      await this.#election.leave();
      return 'idle';
    }
    const state = await this.#election.join(link, links.layout.inside[0] ?? '', verify);
    if (state === 'active' && !shared && !this.#introduced) await this.#election.introduce(link);
    this.#introduced = state === 'active';
    return state;
  }

  async #drain({ tunnels }: GatewaySpec): Promise<{ readonly state: TwinState; readonly recheckInMs?: number }> {
    await this.#election.leave();
    this.#drainingSince ??= performance.now();
    const leftMs = this.#drainingSince + HANDOVER_MS - performance.now();
    if (leftMs > 0) return { state: 'idle', recheckInMs: leftMs };
    return { state: tunnels.length > 0 ? 'idle' : 'drained' };
  }

  /** Removing nothing succeeds. */
  async remove(): Promise<void> {
    if (!(await this.#rules.mayExist())) return;
    await this.#election.leave();
    for (const part of [this.#table, this.#rules]) await part.set(undefined);
    this.#drainingSince = undefined;
  }

  detach(): void {
    this.#election.detach();
  }
}
