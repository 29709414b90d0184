/**
 * Ties an agent to one cloud. A server on an empty or wrong database says that every router is gone, and an agent that
 * believed it would remove them all. So each call names the cloud that the host's routers belong to, and only a server
 * of that cloud runs the call (see `contract/cloud-id.ts`). Servers share one queue, so a refused call is sent again
 * for another server to take. To the rest of the agent, a bus with only wrong servers looks like one with no server.
 *
 * A host with routers never changes its cloud. A host without any stays while its cloud answers, and otherwise joins
 * any.
 */
import type { Bus } from '../../bus/bus.js';
import { overrideBus } from '../../bus/bus.js';
import { type CloudClaim, cloudAnswer } from '../../contract/cloud-id.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import type { Gauges } from '../../runtime/metrics.js';

/** How often a refused call is sent before it fails. After that, calls are sent less often until our cloud answers. */
export const ATTEMPTS = 8;
const ATTEMPTS_WHILE_REFUSED = 2;
const LOG_EVERY_MS = 60_000;

export interface MembershipOptions {
  /** The cloud that was last saved, if any. */
  readonly cloudId: string | undefined;
  readonly save: (cloudId: string) => Promise<void>;
  /** The routers that have anything on this host now. */
  readonly routerIds: () => Promise<string[]>;
  readonly log: Log;
}

export function describeRefusal(serverCloudId: string, cloudId: string | undefined): string {
  const ours = cloudId ? `this host's routers belong to the cloud ${cloudId}` : "it has none of this host's routers";
  return `A server of the cloud ${serverCloudId} is on the bus, but ${ours}. The agent takes no orders from it. Give that server the right database or stop it. To remove this host's routers and join it, stop the agent and run "culvert start-afresh".`;
}

export class Membership {
  /** The bus that the agent uses. A change of cloud counts as a reconnection. */
  readonly bus: Bus;
  readonly gauges: Gauges;
  readonly #inner: Bus;
  readonly #options: MembershipOptions;
  readonly #listeners: (() => void)[] = [];
  readonly #hadRouters: boolean;
  #cloudId: string | undefined;
  #savedId: string | undefined;
  #attempts = ATTEMPTS;
  #refusals = 0;
  #logAt = 0;

  static async open(bus: Bus, options: MembershipOptions): Promise<Membership> {
    return new Membership(bus, options, (await options.routerIds()).length > 0);
  }

  private constructor(bus: Bus, options: MembershipOptions, hadRouters: boolean) {
    this.#inner = bus;
    this.#options = options;
    this.#hadRouters = hadRouters;
    this.#cloudId = options.cloudId;
    this.#savedId = options.cloudId;
    this.bus = overrideBus(bus, {
      call: (...call) => this.#call(...call),
      onConnect: (listener) => {
        bus.onConnect(listener);
        this.#listeners.push(listener);
      },
    });
    const name = 'culvert_other_cloud_answers_total';
    const help = 'Calls that reached a server of another cloud.';
    this.gauges = {
      totals: async () => [{ name, help, type: 'counter', series: [[{}, this.#refusals]] }],
      tenants: async () => [],
    };
  }

  /** Null while the host has routers of a cloud whose id it does not know. Undefined while it has no cloud. */
  get cloudId(): string | null | undefined {
    return this.#cloudId ?? (this.#hadRouters ? null : undefined);
  }

  async #call(topic: string, method: string, args: unknown, timeoutMs?: number): Promise<unknown> {
    let leaving: string | undefined;
    for (let attempt = 1; ; attempt++) {
      const from = this.#cloudId;
      const cloud: CloudClaim =
        from && from !== leaving ? { id: from } : { router_ids: await this.#options.routerIds() };
      const plain = await this.#inner.call(topic, method, Object.assign({ cloud }, args), timeoutMs);
      const answer = cloudAnswer.safeParse(plain).data;
      if (!answer) return plain;
      const { server_cloud_id: theirs, accepted, result } = answer;
      // Another call may have joined a cloud while this one was under way.
      if (accepted && (this.#cloudId === from || this.#cloudId === theirs)) {
        await this.#join(theirs);
        return result;
      }
      this.#refusals += 1;
      const hasRouters = (await this.#options.routerIds()).length > 0;
      if (hasRouters) this.#logRefusal(theirs);
      if (attempt < this.#attempts) continue;
      if (hasRouters || leaving) {
        this.#attempts = ATTEMPTS_WHILE_REFUSED;
        throw new Error(`only a server of another cloud, ${theirs}, answers`);
      }
      leaving = from;
    }
  }

  async #join(cloudId: string): Promise<void> {
    const { save, log } = this.#options;
    const isNew = this.#cloudId !== cloudId;
    this.#attempts = ATTEMPTS;
    this.#cloudId = cloudId;
    if (isNew) {
      log.info({ cloud: cloudId }, 'Joined the cloud');
      for (const listener of this.#listeners) listener();
    }
    if (this.#savedId === cloudId) return;
    this.#savedId = cloudId;
    // A disk that is full must not hold changes back. The next answer tries again.
    await save(cloudId).catch((error) => {
      this.#savedId = undefined;
      log[isNew ? 'warn' : 'debug'](messageOf(error));
    });
  }

  #logRefusal(theirs: string): void {
    if (performance.now() < this.#logAt) return;
    this.#logAt = performance.now() + LOG_EVERY_MS;
    this.#options.log.error(describeRefusal(theirs, this.#cloudId));
  }
}
