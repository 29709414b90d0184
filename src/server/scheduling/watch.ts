/** Acts on agents that have died or come back. */
import { Loop } from '../../runtime/loop.js';
import { applyChange } from '../change.js';
import type { Cloud } from '../cloud.js';
import { type Agent, listAgents } from './agents.js';
import { Failover } from './failover.js';
import { newEpoch, slotsOn } from './placements.js';
import { placeUnhosted } from './scheduler.js';

export class AgentWatch {
  readonly #cloud: Cloud;
  readonly #failover: Failover;
  readonly #loop: Loop;
  /** Since when this server has been able to hear agents. Their silence before that is no evidence. */
  #listeningSince: number | undefined;
  #lookedAt = 0;

  constructor(cloud: Cloud) {
    const everyMs = Math.min(cloud.settings.agentDownTimeMs / 20, 1000);
    this.#cloud = cloud;
    this.#failover = new Failover(cloud);
    this.#loop = new Loop({ task: 'watch the agents', log: cloud.log, everyMs, run: () => this.look() });
    cloud.bus.onConnect(() => (this.#listeningSince = undefined));
  }

  start(): void {
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    await this.#loop.stop();
    await this.#failover.idle();
  }

  async look(): Promise<void> {
    const cloud = this.#cloud;
    const agents = await cloud.store
      .read((db) => listAgents(cloud, db))
      .catch((error) => {
        this.#listeningSince = undefined;
        throw error;
      });
    const now = cloud.now();
    const { agentDownTimeMs, automaticFailover } = cloud.settings;
    // After a long pause it was this process, or its database, that stood still.
    if (now - this.#lookedAt > agentDownTimeMs / 2) this.#listeningSince = undefined;
    this.#lookedAt = now;
    const judging = cloud.provider.mayJudge();
    this.#listeningSince = judging && cloud.bus.connected ? (this.#listeningSince ?? now) : undefined;

    for (const agent of agents) if (judging && agent.alive && agent.lost) await welcome(cloud, agent);
    if (this.#listeningSince !== undefined && now - this.#listeningSince >= agentDownTimeMs) {
      for (const agent of agents) if (!agent.alive && !agent.lost) await setLost(cloud, agent, 1);
      if (automaticFailover && (await this.#failover.step(agents))) this.#loop.wake();
    }
    this.#lookedAt = cloud.now();
  }
}

async function welcome(cloud: Cloud, agent: Agent): Promise<void> {
  await setLost(cloud, agent, 0);
  await placeUnhosted(cloud, agent.host, 'arrival');
}

/** The new epoch makes what the agent said before count for nothing, and makes it say everything again. */
function setLost(cloud: Cloud, { id, host }: Agent, lost: 0 | 1): Promise<void> {
  return applyChange(cloud, async (change) => {
    const { db } = change;
    const { numUpdatedRows } = await db
      .updateTable('agents')
      .set({ lost })
      .where('id', '=', id)
      .where('lost', '!=', lost)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) return;
    for (const { router_id } of await slotsOn(db, host)) await change.touchRouter(router_id);
    await newEpoch(db).where('host', '=', host).execute();
    change.afterCommit(() =>
      lost ? cloud.log.warn({ host }, 'An agent is dead') : cloud.log.info({ host }, 'An agent is back'),
    );
  });
}
