/** `drain` and `rebalance`: planned moves, one router at a time, through the API. */

import { z } from 'zod';
import type { Client, View } from '../contract/api-client.js';
import { Refused } from '../contract/http.js';
import { Arrival } from '../model/arrival.js';
import { type Move, planDrain, planRebalance, type Station } from '../model/moves.js';
import { siteConnection, vpnService } from '../model/vpn.js';
import { SetupError } from '../runtime/failure.js';
import { TimeoutError, waitFor } from '../runtime/wait.js';
import { print } from './output.js';
import { type SessionFlags, withApi } from './session.js';

export interface MoveFlags extends SessionFlags {
  readonly dryRun?: boolean;
  readonly timeout: number;
}

/** Beside Neutron, the list has its agents too. */
const VPN_AGENTS = 'agents?agent_type=VPN%20Agent';

const agents = z.array(z.object({ id: z.string(), host: z.string(), alive: z.boolean(), admin_state_up: z.boolean() }));
const routers = z.array(z.object({ id: z.string() }));

export function drain(host: string, flags: MoveFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const stations = await survey(api);
    const drained = stations.find((station) => station.host === host);
    if (!drained) {
      throw new SetupError(`No agent is on ${host}. There are: ${stations.map((each) => each.host).join(', ')}.`);
    }
    const { moves, stranded } = planDrain(stations, drained);
    // From a dead host, whatever can be rescued is.
    if (stranded.length > 0 && (drained.alive || moves.length === 0)) {
      throw new SetupError(
        `No other agent is alive, enabled and free to take router ${stranded[0]}. Nothing was changed.`,
      );
    }
    if (flags.dryRun) return rehearse(moves);
    await api.request('PUT', `agents/${drained.id}`, { agent: { admin_state_up: false } });
    print(`${host} takes no new routers. To undo that: openstack network agent set --enable ${drained.id}`);
    // Planned anew, as routers may have arrived in the meantime.
    const latest = await survey(api);
    const status = await carryOut(
      api,
      planDrain(latest, latest.find(({ id }) => id === drained.id) ?? drained).moves,
      flags,
    );
    const left = (await routersOn(api, drained.id)).length;
    print(left === 0 ? `${host} is empty.` : `Routers still on ${host}: ${left}.`);
    return left === 0 ? status : 1;
  });
}

export function rebalance(flags: MoveFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const moves = planRebalance(await survey(api));
    if (moves.length === 0) print('The routers are spread as evenly as they can be.');
    return flags.dryRun ? rehearse(moves) : carryOut(api, moves, flags);
  });
}

function rehearse(moves: readonly Move[]): number {
  for (const { routerId, from, to } of moves) print(`Would move router ${routerId} from ${from.host} to ${to.host}`);
  return 0;
}

/** Stops at the first router whose tunnels do not come back, so that a bad host does not get all of them. */
async function carryOut(api: Client, moves: readonly Move[], { timeout }: MoveFlags): Promise<number> {
  let status = 0;
  for (const [index, { routerId, from, to }] of moves.entries()) {
    const title = `[${index + 1}/${moves.length}] router ${routerId}, ${from.host} to ${to.host}`;
    const down = (): Promise<View[]> => connectionsOf(api, routerId, 'DOWN');
    const arrival = new Arrival(await connectionsOf(api, routerId, 'ACTIVE'), await down());
    const startedAt = performance.now();
    try {
      await api.request('POST', `agents/${to.id}/vpn-routers`, { router_id: routerId, from_agent_id: from.id });
    } catch (error) {
      if (!(error instanceof Refused) || ![404, 409].includes(error.status)) throw error;
      const gone = ['RouterNotFound', 'RouterNotHostedByVPNAgent'].includes(error.type);
      print(`${title}: ${gone ? `it has left ${from.host} already` : error.message}`);
      if (!gone) status = 1;
      continue;
    }
    const arrived = async (): Promise<boolean> => arrival.isComplete(await down(), performance.now());
    try {
      await waitFor('the tunnels', arrived, { timeoutMs: timeout * 1000, everyMs: 25 });
    } catch (error) {
      if (!(error instanceof TimeoutError)) throw error;
      const missing = arrival.missing(await down()).map(({ id, status_reason }) => `${id} (${status_reason})`);
      if (missing.length > 0) {
        print(`${title}: moved, but still DOWN after ${timeout} s: ${missing.join(', ')}`);
        print('Stopped here. Run this again to go on with the rest.');
        return 1;
      }
    }
    const ms = Math.round(performance.now() - startedAt);
    print(`${title}: done in ${ms} ms, with ${(await connectionsOf(api, routerId, 'ACTIVE')).length} ACTIVE`);
  }
  return status;
}

async function connectionsOf(api: Client, routerId: string, status: string): Promise<View[]> {
  const found: View[] = [];
  for (const { id } of await api.list(vpnService, `router_id=${routerId}&fields=id`)) {
    found.push(
      ...(await api.list(siteConnection, `vpnservice_id=${id}&status=${status}&fields=id&fields=status_reason`)),
    );
  }
  return found;
}

async function survey(api: Client): Promise<Station[]> {
  const stations: Station[] = [];
  for (const { id, host, alive, admin_state_up } of agents.parse((await api.request('GET', VPN_AGENTS)).agents)) {
    stations.push({ id, host, alive, available: alive && admin_state_up, routerIds: await routersOn(api, id) });
  }
  if (stations.length === 0) throw new SetupError("The API lists no agents. Is the token an admin's?");
  return stations;
}

async function routersOn(api: Client, agentId: string): Promise<string[]> {
  return routers.parse((await api.request('GET', `agents/${agentId}/vpn-routers`)).routers).map(({ id }) => id);
}
