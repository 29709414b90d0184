/**
 * `culvert restart-daemons`: restarts a host's IKE daemons a few at a time, so that they run the installed program.
 *
 * A restart closes a gateway's SAs, and a bad update may keep them from coming back. So a gateway counts as done only
 * when the tunnels that were up are up again, and no further restart begins once one has failed. That is read from each
 * connection's diagnostics, which come from the agent: its stored status may still be the ACTIVE from before.
 */
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Client } from '../../client/api-client.js';
import { Refused } from '../../client/http.js';
import { VPN_AGENTS } from '../../client/parts.js';
import type { NamedFeature } from '../../contract/features.js';
import { type DaemonRestart, daemonRestart } from '../../model/daemon-restart.js';
import { diagnostics } from '../../model/diagnostics.js';
import { siteConnection } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { TimeoutError, waitFor } from '../../runtime/wait.js';
import { apiMessageOf, isApiFailure, type SessionFlags, withApi } from '../tenant/session.js';
import { print } from '../terminal/output.js';
import { agentOn, requireAgents } from './agents.js';

export interface RestartFlags extends SessionFlags {
  readonly parallel: number;
  readonly timeout: number;
  readonly router?: readonly string[];
  readonly dryRun?: boolean;
}

interface Outcome {
  readonly kind: 'restarted' | 'skipped' | 'failed';
  readonly message: string;
}

type Connection = DaemonRestart['connections'][number];

const FEATURE: NamedFeature = 'restart_daemon';

/** A stock server, or a Culvert before 0.2, lists no features. */
const agents = z.array(
  z.object({ id: z.string(), host: z.string(), alive: z.boolean(), features: z.array(z.string()).optional() }),
);
const routers = z.array(z.object({ id: z.string() }));

export function restartDaemons(host: string, flags: RestartFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const routersPath = `agents/${await findAgent(api, host)}/vpn-routers`;
    const hosted = routers.parse((await api.request('GET', routersPath)).routers).map(({ id }) => id);
    const routerIds = [...new Set(flags.router ?? hosted)];
    const elsewhere = routerIds.filter((id) => !hosted.includes(id));
    if (elsewhere.length > 0)
      throw new SetupError(
        `Not on ${host}: ${elsewhere.join(', ')}. Give --router an id that --dry-run lists. Nothing was restarted.`,
      );
    if (flags.dryRun) {
      for (const id of routerIds) print(`Would restart the IKE daemon of router ${id}, if it has one on ${host}`);
      return 0;
    }

    const outcomes = new Map<string, Outcome>();
    const count = (kind: Outcome['kind']): number => [...outcomes.values()].filter((each) => each.kind === kind).length;
    await pLimit(flags.parallel).map(routerIds, async (id) => {
      if (count('failed') > 0) return;
      const outcome = await restart(api, `${routersPath}/${id}`, flags.timeout).catch((error): Outcome => {
        if (!isApiFailure(error)) throw error;
        return { kind: 'failed', message: apiMessageOf(error) };
      });
      outcomes.set(id, outcome);
      print(`[${outcomes.size}/${routerIds.length}] router ${id}: ${outcome.message}`);
    });

    if (count('failed') === 0) {
      print(`IKE daemons restarted on ${host}: ${count('restarted')}.`);
      return 0;
    }
    const left = routerIds.filter((id) => !outcomes.has(id));
    print(`Stopped. Routers restarted: ${count('restarted')}, failed: ${count('failed')}, not tried: ${left.length}.`);
    if (left.length > 0) print(`To go on with the rest, run this again with: --router ${left.join(' --router ')}`);
    return 1;
  });
}

/** Returns the id of the host's agent, if that can restart daemons now. */
async function findAgent(api: Client, host: string): Promise<string> {
  const all = agents.parse((await api.request('GET', VPN_AGENTS)).agents);
  requireAgents(all);
  const agent = agentOn(host, all);
  if (!agent.features?.includes(FEATURE)) {
    const who = agent.features ? `The agent on ${host}` : 'The server';
    throw new SetupError(
      `${who} lacks the feature ${FEATURE}; upgrade it to Culvert 0.2 or later. Nothing was restarted.`,
    );
  }
  if (!agent.alive) throw new SetupError(`The agent on ${host} is not alive. Nothing was restarted.`);
  return agent.id;
}

async function restart(api: Client, routerPath: string, timeout: number): Promise<Outcome> {
  const startedAt = performance.now();
  const answer = await api.request('PUT', `${routerPath}/restart-daemon`).catch(ignore('RouterNotHostedByVPNAgent'));
  if (!answer) return { kind: 'skipped', message: 'it has left the host' };
  const { restarted, connections } = daemonRestart.parse(answer.daemon_restart);
  if (!restarted) return { kind: 'skipped', message: 'it has no IKE daemon on this host' };

  const deadline = performance.now() + timeout * 1000;
  const stillDown: string[] = [];
  for (const connection of connections) {
    let reason: string | undefined;
    const isBack = async (): Promise<boolean> => {
      reason = await whyNotBack(api, connection);
      return reason === undefined;
    };
    await waitFor('the tunnel', isBack, { timeoutMs: deadline - performance.now(), everyMs: 100 }).catch((error) => {
      if (!(error instanceof TimeoutError)) throw error;
      stillDown.push(`${connection.id} (${reason})`);
    });
  }
  if (stillDown.length > 0)
    return { kind: 'failed', message: `restarted, but not up again after ${timeout} s: ${stillDown.join(', ')}` };
  const ms = Math.round(performance.now() - startedAt);
  return { kind: 'restarted', message: `restarted in ${ms} ms, with ${connections.length} connection(s) up again` };
}

/** Undefined once as many subnet pairs are up as before, or if the tenant has deleted or disabled the connection. */
async function whyNotBack(api: Client, { id, pairs_up }: Connection): Promise<string | undefined> {
  const answer = await api
    .request('GET', `${siteConnection.path}/${id}/diagnostics`)
    .catch(ignore('IPsecSiteConnectionNotFound'));
  if (!answer) return undefined;
  const { source, pairs, status_reason } = diagnostics.parse(answer.diagnostics);
  if (status_reason === 'admin_disabled') return undefined;
  if (source !== 'live') return source;
  const up = pairs.filter(({ state }) => state !== 'down').length;
  return up >= Math.min(pairs_up, pairs.length || 1) ? undefined : (status_reason ?? 'negotiating');
}

function ignore(type: string): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof Refused) || error.type !== type) throw error;
    return undefined;
  };
}
