// An agent without a host: the real bus and the real calls, and tunnels that are always up.
import { setTimeout as sleep } from 'node:timers/promises';
import { RETRY_SERVER_MS } from '../dist/agent/gateway/reporter.js';
import { culvertServer } from '../dist/agent/upstream/server-link.js';
import { call } from '../dist/bus/bus.js';
import { RabbitBus } from '../dist/bus/rabbit-bus.js';
import { ANSWER_TIMEOUT_MS, agentTopic, heartbeat, SERVER_TOPIC } from '../dist/contract/methods.js';
import { backoffMs } from '../dist/runtime/backoff.js';
import { groupBy } from '../dist/runtime/group-by.js';
import { createLog } from '../dist/runtime/log.js';
import { parseTransportUrl } from '../dist/wire/oslo/transport-url.js';

export const HEARTBEAT_MS = 30_000;
const log = createLog('silent');

export class SimulatedAgent {
  heartbeatTimes = [];
  retries = 0;
  reported = 0;
  #timer;

  constructor(url, host, configurations) {
    Object.assign(this, { host, configurations });
    this.bus = new RabbitBus({ url: parseTransportUrl(url), log });
    this.bus.serve(agentTopic(host), new Map([['vpnservice_updated', async () => null]]));
  }

  /** The first heartbeat, and from `phaseMs` on the regular ones. */
  async register(phaseMs) {
    const { host, configurations } = this;
    const beat = () => call(this.bus, SERVER_TOPIC, heartbeat, { host, configurations }, ANSWER_TIMEOUT_MS);
    const go = async () => {
      this.#timer = setTimeout(go, HEARTBEAT_MS);
      const start = performance.now();
      await this.#insist(beat);
      this.heartbeatTimes.push(performance.now() - start);
    };
    await this.#insist(beat);
    this.#timer = setTimeout(go, phaseMs);
  }

  /** Fetches every router and reports it, as after a start. Gives how many there were. */
  async sync() {
    const server = culvertServer(this.bus, this.host, 'l3');
    const ids = await this.#insist(() => server.list(true));
    const follow = async (router_id) => {
      const spec = await this.#insist(() => server.fetch(router_id));
      const status = [...groupBy(spec.tunnels, (tunnel) => tunnel.service_id)].map(([id, tunnels]) => ({
        id,
        status: 'ACTIVE',
        ipsec_site_connections: Object.fromEntries(
          tunnels.map(({ id, generation }) => [id, { status: 'ACTIVE', generation }]),
        ),
      }));
      const report = { host: this.host, router_id, router_status: 'ACTIVE', epoch: spec.epoch, status };
      await this.#insist(() => server.report({ ...report, sequence: ++spec.report_sequence }));
      this.reported += 1;
    };
    await Promise.all(ids.map(follow));
    return ids.length;
  }

  stop() {
    clearTimeout(this.#timer);
    return this.bus.close();
  }

  async #insist(work) {
    for (let failures = 1; ; failures++) {
      try {
        return await work();
      } catch (error) {
        if (failures > 300) throw error;
        this.retries += 1;
        await sleep(backoffMs(failures, RETRY_SERVER_MS));
      }
    }
  }
}
