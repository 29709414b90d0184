/**
 * Makes a report acceptable to a server of release 0.1, which refuses a whole report for one reason that it does not
 * know. Such a server sends no generations, so where a connection has none, a newer reason is replaced by an old one.
 */
import type { StatusReport, TunnelReport } from '../../contract/report.js';
import { isFailure, isServed, type Reason } from '../../model/status.js';

/** Never add to these. */
const REASONS_V1: ReadonlySet<string> = new Set<Reason>([
  'negotiating',
  'waiting_for_peer',
  'admin_disabled',
  'peer_unreachable',
  'peer_unresolvable',
  'authentication_failed',
  'identity_mismatch',
  'proposal_mismatch',
  'selector_mismatch',
  'shadowed',
  'unsupported_on_host',
  'daemon_failed',
  'unscheduled',
  'agent_unreachable',
]);

export function withKnownReasons(report: StatusReport): StatusReport {
  const status = report.status.map((service) => {
    const states = Object.entries(service.ipsec_site_connections).map(([id, state]) => [id, withKnownReason(state)]);
    return { ...service, ipsec_site_connections: Object.fromEntries(states) };
  });
  return { ...report, status };
}

/** The detail is kept. The substitute counts as a failure, and as served, exactly if the real reason does. */
function withKnownReason(state: TunnelReport): TunnelReport {
  if (state.status === 'ACTIVE' || state.generation !== undefined || REASONS_V1.has(state.reason)) return state;
  if (!isFailure(state.reason)) return { ...state, reason: 'negotiating' };
  return { ...state, reason: isServed(state.reason) ? 'unsupported_on_host' : 'daemon_failed' };
}
