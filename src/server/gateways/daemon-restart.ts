/** An operator's request that an agent restart one gateway's IKE daemon. It is answered while the client waits. */
import { call } from '../../bus/bus.js';
import type { NamedFeature } from '../../contract/features.js';
import { agentTopic, RESTART_TIMEOUT_MS, restartDaemon } from '../../contract/methods.js';
import type { DaemonRestart } from '../../model/daemon-restart.js';
import { ApiError, quote } from '../../model/errors.js';
import { messageOf } from '../../runtime/failure.js';
import type { ServerContext } from '../core/context.js';
import { slotsOn } from '../queries/placements.js';
import { getAgent } from './manual.js';

const FEATURE: NamedFeature = 'restart_daemon';

/** The agent gives up first, so that no restart begins after the client has been told of a failure. */
const ANSWER_TIMEOUT_MS = RESTART_TIMEOUT_MS + 5000;

export async function restartIkeDaemon(
  context: ServerContext,
  agentId: string,
  routerId: string,
): Promise<DaemonRestart> {
  const { host } = await context.store.read(async (db) => {
    const agent = await getAgent(context, db, agentId);
    if (!(await slotsOn(db, agent.host)).some((slot) => slot.router_id === routerId))
      throw new ApiError('RouterNotHostedByVPNAgent', `Router ${quote(routerId)} is not on ${agent.host}.`);
    if (!agent.configurations.features?.includes(FEATURE))
      throw new ApiError('FeatureNotAvailable', `The agent on ${agent.host} lacks the feature ${FEATURE}; upgrade it.`);
    if (!agent.alive) throw new ApiError('AgentNotAlive', `The agent on ${agent.host} is not alive.`);
    return agent;
  });
  return call(context.bus, agentTopic(host), restartDaemon, { router_id: routerId }, ANSWER_TIMEOUT_MS).catch(
    (error) => {
      throw new ApiError('ServiceUnavailable', `The agent on ${host} did not confirm the restart: ${messageOf(error)}`);
    },
  );
}
