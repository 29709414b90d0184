/** `drain` and `rebalance`: planned moves, one router at a time, through the API. */

import { z } from 'zod';
import type { Client, View } from '../../client/api-client.js';
import { Refused } from '../../client/http.js';
import { MoveProgress } from '../../model/move-progress.js';
import {
  type HostLoad,
  type Move,
  type Placements,
  planDrain,
  planRebalance,
  routerPlacement,
  type Withdrawal,
} from '../../model/moves.js';
import { siteConnection, vpnService } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { TimeoutError, waitFor } from '../../runtime/wait.js';
import { type SessionFlags, withApi } from '../tenant/session.js';
import { print } from '../terminal/output.js';

export interface MoveFlags extends SessionFlags {
  readonly dryRun?: boolean;
  readonly timeout: number;
}

type Step = Move | Withdrawal;

/** Beside Neutron, the list has its agents too. */
const VPN_AGENTS = 'agents?agent_type=VPN%20Agent';

const agents = z.array(z.object({ id: z.string(), host: z.string(), alive: z.boolean(), admin_state_up: z.boolean() }));
const routers = z.array(z.object({ id: z.string() }));

export function drain(host: string, flags: MoveFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const hosts = await listHosts(api);
    const drained = hosts.find((each) => each.host === host);
    if (!drained) {
      throw new SetupError(`No agent is on ${host}. There are: ${hosts.map((each) => each.host).join(', ')}.`);
    }
    const planned = await planFor(api, hosts, drained);
    if (planned.steps.length === 0 && planned.refusals.length > 0) {
      throw new SetupError([...planned.refusals, 'Nothing was changed.'].join('\n'));
    }
    if (flags.dryRun) {
      printPlan(planned.steps);
      for (const line of planned.refusals) print(line);
      return planned.refusals.length > 0 ? 1 : 0;
    }
    await api.request('PUT', `agents/${drained.id}`, { agent: { admin_state_up: false } });
    print(`${host} takes no new routers. To undo that: openstack network agent set --enable ${drained.id}`);
    // Planned anew, as routers may have arrived in the meantime.
    const latest = await listHosts(api);
    const { steps, refusals } = await planFor(api, latest, latest.find(({ id }) => id === drained.id) ?? drained);
    const status = await execute(api, steps, flags);
    const left = await routersOn(api, drained.id);
    const alone = steps.filter((step) => 'other' in step && !left.includes(step.routerId));
    for (const line of refusals) print(line);
    if (alone.length > 0) {
      print(`Without a standby until another agent can take them: ${alone.map((each) => each.routerId).join(', ')}.`);
    }
    print(left.length === 0 ? `${host} is empty.` : `Routers still on ${host}: ${left.length}.`);
    return left.length === 0 ? status : 1;
  });
}

export function rebalance(flags: MoveFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const hosts = await listHosts(api);
    const routerIds = hosts.flatMap((each) => (each.available ? each.routerIds : []));
    const moves = planRebalance(hosts, await placementsOf(api, routerIds));
    if (moves.length === 0) print('The routers are spread as evenly as they can be.');
    return flags.dryRun ? printPlan(moves) : execute(api, moves, flags);
  });
}

/** `refusals` has the lines that say which routers must stay, and why. */
async function planFor(
  api: Client,
  hosts: readonly HostLoad[],
  drained: HostLoad,
): Promise<{ steps: Step[]; refusals: string[] }> {
  const placements = await placementsOf(api, drained.routerIds);
  const { moves, withdrawals, stranded } = planDrain(hosts, drained, placements);
  const refusals = stranded.flatMap((id) => [
    `No other agent can take router ${id}.`,
    ...(placements.get(id)?.refusals ?? []).flatMap((each) => (each.agent_id === drained.id ? [] : `  ${each.reason}`)),
  ]);
  return { steps: [...moves, ...withdrawals], refusals };
}

/** An older server gives none, and refuses a move only when it is tried. */
async function placementsOf(api: Client, routerIds: readonly string[]): Promise<Placements> {
  const placements = new Map<string, z.output<typeof routerPlacement>>();
  for (const id of new Set(routerIds)) {
    const answer = await api.request('GET', `routers/${id}/vpn-agents?placement=true`).catch((error) => {
      if (!(error instanceof Refused) || error.type !== 'RouterNotFound') throw error;
    });
    if (answer?.placement) placements.set(id, routerPlacement.parse(answer.placement));
  }
  return placements;
}

function describe(step: Step): string {
  const { routerId, from } = step;
  if ('other' in step) return `HA router ${routerId} off ${from.host}, leaving it on ${step.other.host} alone`;
  const companions = step.companions.length > 0 ? `, with ${step.companions.join(', ')}` : '';
  return `router ${routerId} from ${from.host} to ${step.to.host}${companions}`;
}

function printPlan(steps: readonly Step[]): number {
  for (const step of steps) print(`Would move ${describe(step)}`);
  return 0;
}

function request(api: Client, step: Step): Promise<unknown> {
  const { routerId, from } = step;
  return 'other' in step
    ? api.request('DELETE', `agents/${from.id}/vpn-routers/${routerId}`)
    : api.request('POST', `agents/${step.to.id}/vpn-routers`, { router_id: routerId, from_agent_id: from.id });
}

/** Stops at the first router whose tunnels do not come back, so that a bad host does not get all of them. */
async function execute(api: Client, steps: readonly Step[], { timeout }: MoveFlags): Promise<number> {
  let status = 0;
  for (const [index, step] of steps.entries()) {
    const { routerId, from } = step;
    const title = `[${index + 1}/${steps.length}] ${describe(step)}`;
    const routerIds = [routerId, ...('other' in step ? [] : step.companions)];
    const down = (): Promise<View[]> => connectionsOf(api, routerIds, 'DOWN');
    const progress = new MoveProgress(await connectionsOf(api, routerIds, 'ACTIVE'), await down());
    const startedAt = performance.now();
    try {
      await request(api, step);
    } catch (error) {
      if (!(error instanceof Refused) || ![404, 409].includes(error.status)) throw error;
      const gone = ['RouterNotFound', 'RouterNotHostedByVPNAgent'].includes(error.type);
      print(`${title}: ${gone ? `it has left ${from.host} already` : error.message}`);
      if (!gone) status = 1;
      continue;
    }
    const isComplete = async (): Promise<boolean> => progress.isComplete(await down(), performance.now());
    try {
      await waitFor('the tunnels', isComplete, { timeoutMs: timeout * 1000, everyMs: 25 });
    } catch (error) {
      if (!(error instanceof TimeoutError)) throw error;
      const missing = progress.missing(await down()).map(({ id, status_reason }) => `${id} (${status_reason})`);
      if (missing.length > 0) {
        print(`${title}: moved, but still DOWN after ${timeout} s: ${missing.join(', ')}`);
        print('Stopped here. Run this again to go on with the rest.');
        return 1;
      }
    }
    const ms = Math.round(performance.now() - startedAt);
    print(`${title}: done in ${ms} ms, with ${(await connectionsOf(api, routerIds, 'ACTIVE')).length} ACTIVE`);
  }
  return status;
}

async function connectionsOf(api: Client, routerIds: readonly string[], status: string): Promise<View[]> {
  const found: View[] = [];
  const services: View[] = [];
  for (const id of routerIds) services.push(...(await api.list(vpnService, `router_id=${id}&fields=id`)));
  for (const { id } of services) {
    found.push(
      ...(await api.list(siteConnection, `vpnservice_id=${id}&status=${status}&fields=id&fields=status_reason`)),
    );
  }
  return found;
}

async function listHosts(api: Client): Promise<HostLoad[]> {
  const hosts: HostLoad[] = [];
  for (const { id, host, alive, admin_state_up } of agents.parse((await api.request('GET', VPN_AGENTS)).agents)) {
    hosts.push({ id, host, alive, available: alive && admin_state_up, routerIds: await routersOn(api, id) });
  }
  if (hosts.length === 0) throw new SetupError("The API lists no agents. Is the token an admin's?");
  return hosts;
}

async function routersOn(api: Client, agentId: string): Promise<string[]> {
  return routers.parse((await api.request('GET', `agents/${agentId}/vpn-routers`)).routers).map(({ id }) => id);
}
