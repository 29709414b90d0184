/** `drain` and `rebalance`: planned moves, one router at a time, through the API. */

import { beginDrain, drainPlan, listHosts, rebalancePlan, routersOn } from '../../client/moves/plans.js';
import { describeStep, runStep, type Step } from '../../client/moves/step.js';
import type { Requester } from '../../client/parts.js';
import type { HostLoad } from '../../model/moves.js';
import { SetupError } from '../../runtime/failure.js';
import { requesterOf, type SessionFlags, withApi } from '../tenant/session.js';
import { print } from '../terminal/output.js';
import { agentOn, requireAgents } from './agents.js';

export interface MoveFlags extends SessionFlags {
  readonly dryRun?: boolean;
  readonly timeout: number;
}

export function drain(host: string, flags: MoveFlags): Promise<number> {
  return withHosts(flags, async (request, hosts) => {
    const drained = agentOn(host, hosts);
    const planned = await drainPlan(request, hosts, drained);
    if (planned.steps.length === 0 && planned.refusals.length > 0) {
      throw new SetupError([...planned.refusals, 'Nothing was changed.'].join('\n'));
    }
    if (flags.dryRun) {
      printPlan(planned.steps);
      for (const line of planned.refusals) print(line);
      return planned.refusals.length > 0 ? 1 : 0;
    }
    const { steps, refusals } = await beginDrain(request, drained);
    print(`${host} takes no new routers. To undo that: openstack network agent set --enable ${drained.id}`);
    const status = await execute(request, steps, flags);
    const left = await routersOn(request, drained.id);
    const alone = steps.filter((step) => 'other' in step && !left.includes(step.routerId));
    const printAlone = (how: string, some: readonly Step[]): void => {
      if (some.length > 0)
        print(`${how} until another agent can take them: ${some.map((each) => each.routerId).join(', ')}.`);
    };
    for (const line of refusals) print(line);
    printAlone(
      'Without a standby',
      alone.filter((step) => !('gatewayIndex' in step)),
    );
    printAlone(
      'Up on one gateway, and not redundant,',
      alone.filter((step) => 'gatewayIndex' in step),
    );
    print(left.length === 0 ? `${host} is empty.` : `Routers still on ${host}: ${left.length}.`);
    return left.length === 0 ? status : 1;
  });
}

export function rebalance(flags: MoveFlags): Promise<number> {
  return withHosts(flags, async (request, hosts) => {
    const { steps: moves } = await rebalancePlan(request, hosts);
    if (moves.length === 0) print('The routers are spread as evenly as they can be.');
    return flags.dryRun ? printPlan(moves) : execute(request, moves, flags);
  });
}

function printPlan(steps: readonly Step[]): number {
  for (const step of steps) print(`Would move ${describeStep(step)}`);
  return 0;
}

/** Stops at the first router whose tunnels do not come back, so that a bad host does not get all of them. */
async function execute(request: Requester, steps: readonly Step[], { timeout }: MoveFlags): Promise<number> {
  let status = 0;
  for (const [index, step] of steps.entries()) {
    const { outcome, text } = await runStep(request, step, timeout);
    print(`[${index + 1}/${steps.length}] ${describeStep(step)}: ${text}`);
    if (outcome === 'stuck') {
      print('Stopped here. Run this again to go on with the rest.');
      return 1;
    }
    if (outcome === 'refused') status = 1;
  }
  return status;
}

function withHosts(
  flags: MoveFlags,
  work: (request: Requester, hosts: readonly HostLoad[]) => Promise<number>,
): Promise<number> {
  return withApi(flags, async (api) => {
    const request = requesterOf(api);
    const hosts = await listHosts(request);
    requireAgents(hosts);
    return work(request, hosts);
  });
}
