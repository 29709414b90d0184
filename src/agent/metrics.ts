/**
 * The agent's metrics. The host's totals come from what the workers last observed. The series of single connections
 * first run a pass over each gateway, so that their counters are current.
 */
import type { BgpSession } from '../model/bgp.js';
import { WARNING_DAYS } from '../model/certificates.js';
import { REASON_DETAILS } from '../model/status.js';
import { groupBy } from '../runtime/group-by.js';
import { type Family, type Gauges, gauge } from '../runtime/metrics.js';
import type { Agent } from './agent.js';
import { type CertificateInUse, isExpiring } from './telemetry/certificates.js';

const SESSION_STATES = ['idle', 'connect', 'active', 'open_sent', 'open_confirm', 'established'];
const PREFIX_KINDS = ['learned', 'rejected', 'advertised'] as const;

export function agentGauges(agent: Agent): Gauges {
  return {
    async totals() {
      const states = [...agent.workers.values()].flatMap(({ inspector }) => [...inspector.states.values()]);
      const byState = groupBy(states, (state): string => (state?.status === 'DOWN' ? state.reason : 'active'));
      return [
        gauge('host_routers', 'The routers on this host.', agent.workers.size),
        gauge(
          'host_disk_faults',
          'The routers on this host whose files cannot be written to the state directory.',
          [...agent.workers.values()].filter((worker) => worker.diskFailing).length,
        ),
        gauge(
          'host_tunnels',
          'Tunnels on this host that are active, or else by their reason.',
          ['active', ...Object.keys(REASON_DETAILS)].map((state) => [{ state }, byState.get(state)?.length ?? 0]),
        ),
        gauge(
          'host_tunnels_expiring',
          `Tunnels on this host with a certificate that expires within ${WARNING_DAYS} days, or has expired.`,
          [...agent.workers.values()]
            .flatMap(({ inspector }) => [...inspector.certificates.values()])
            .filter((inUse) => inUse.some((each) => isExpiring(each, Date.now()))).length,
        ),
        ...bgpTotals([...agent.workers.values()].flatMap(({ inspector }) => [...inspector.sessions.values()])),
      ];
    },
    async tenants() {
      const workers = [...agent.workers].filter(([, { inspector }]) => inspector.states.size > 0);
      await Promise.all(workers.map(([, worker]) => worker.refresh()));
      const totals = workers.flatMap(([router, { inspector }]) =>
        [...inspector.states.keys()].map((connection) => ({
          labels: { connection, router },
          counts: inspector.counters.totalsOf(connection),
        })),
      );
      const sessions = workers.flatMap(([router, { inspector }]) =>
        [...inspector.sessions].map(([connection, session]) => [{ connection, router }, session] as const),
      );
      const traffic = (['packets', 'bytes'] as const).map(
        (unit): Family => ({
          name: `culvert_connection_${unit}_total`,
          help: `The ${unit} that a connection has carried on this host, before encryption.`,
          type: 'counter',
          series: totals.flatMap(({ labels, counts }) =>
            (['in', 'out'] as const).map(
              (direction) => [{ ...labels, direction }, counts[`${unit}_${direction}`]] as const,
            ),
          ),
        }),
      );
      const expiry = gauge(
        'connection_certificate_expiry_timestamp_seconds',
        "When the first of a connection's certificates of each role expires.",
        workers.flatMap(([router, { inspector }]) =>
          [...inspector.certificates].flatMap(([connection, inUse]) => firstExpiries({ connection, router }, inUse)),
        ),
      );
      return [...traffic, ...bgpOfEach(sessions), expiry];
    },
  };
}

function firstExpiries(labels: Record<string, string>, inUse: readonly CertificateInUse[]): Family['series'] {
  return [...groupBy(inUse, ({ role }) => role)].map(([role, each]) => [
    { ...labels, role },
    Math.min(...each.map(({ certificate }) => certificate.notAfter)) / 1000,
  ]);
}

function bgpTotals(sessions: readonly BgpSession[]): Family[] {
  const countBy = (field: 'state' | 'bfd', states: readonly string[]): Family['series'] =>
    states.map((state) => [{ state }, sessions.filter((session) => session[field] === state).length]);
  return [
    gauge('host_bgp_sessions', 'The BGP sessions on this host, by their state.', countBy('state', SESSION_STATES)),
    gauge('host_bfd_sessions', 'The BFD sessions on this host, by their state.', countBy('bfd', ['up', 'down'])),
    gauge(
      'host_bgp_prefixes',
      "The prefixes that this host's BGP sessions have learned, rejected and advertised.",
      PREFIX_KINDS.map((kind) => [{ kind }, sessions.reduce((sum, session) => sum + session[kind], 0)]),
    ),
  ];
}

function bgpOfEach(sessions: readonly (readonly [labels: Record<string, string>, session: BgpSession])[]): Family[] {
  return [
    gauge(
      'connection_bgp_up',
      "Whether a connection's BGP session is established.",
      sessions.map(([labels, { state }]) => [labels, Number(state === 'established')]),
    ),
    gauge(
      'connection_bfd_up',
      "Whether a connection's BFD session is up.",
      sessions.filter(([, { bfd }]) => bfd !== null).map(([labels, { bfd }]) => [labels, Number(bfd === 'up')]),
    ),
    gauge(
      'connection_bgp_prefixes',
      "The prefixes that a connection's BGP session has learned, rejected and advertised.",
      sessions.flatMap(([labels, session]) =>
        PREFIX_KINDS.map((kind) => [{ ...labels, kind }, session[kind]] as const),
      ),
    ),
  ];
}
