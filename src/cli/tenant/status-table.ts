/** The table of `culvert status`. */
import { REDUNDANCY_NOTES } from '../../model/redundancy.js';
import { isOutdated, withCurrentStatus } from '../../model/status.js';
import { age } from '../../model/units.js';
import { table } from '../terminal/output.js';
import { sessionText } from './routes.js';
import type { Row } from './status-rows.js';

export function tableOf(rows: readonly Row[], filtered: boolean): string {
  if (rows.length === 0)
    return filtered ? 'No connection matches.' : 'There are no connections. To make one: culvert connect --help';
  const hasHosts = rows.some(({ hosts }) => hosts.length > 0);
  // A tenant sees only its own project, and no hosts.
  const hasProjects = hasHosts || rows.some(({ project_id }) => project_id !== rows[0]?.project_id);
  const placeOf = (project: string, router: string, hosts: string): string[] => [
    ...(hasProjects ? [project] : []),
    router,
    ...(hasHosts ? [hosts] : []),
  ];
  return table([
    ['NAME', 'ID', 'PEER', 'STATUS', 'FOR', 'REASON', ...placeOf('PROJECT', 'ROUTER', 'HOSTS'), 'NOTES'],
    ...rows
      .map(withCurrentStatus)
      .map((each) => [
        each.name,
        each.id,
        each.peer_address,
        each.status,
        each.status_changed_at && !isOutdated(each) ? age(each.status_changed_at) : '',
        each.status_reason ?? '',
        ...placeOf(
          each.project_name ?? each.project_id,
          each.router_name || (each.router_id ?? ''),
          each.hosts.join(','),
        ),
        notesOf(each).join(', '),
      ]),
  ]);
}

function notesOf({ details, ...each }: Omit<Row, 'status'>): string[] {
  const bgp = details?.bgp;
  const notes = [
    (each.other_gateway || details?.redundancy) && `gateway ${each.gateway_index}`,
    details?.redundancy ? REDUNDANCY_NOTES[details.redundancy.state] : otherGatewayNote(each),
    each.tunnel_type === 'route' && (each.peer_asn === null ? 'route-based' : `BGP with AS ${each.peer_asn}`),
    bgp && `session ${sessionText(bgp)}`,
    bgp?.state === 'established' && `${bgp.learned} learned, ${bgp.rejected} rejected, ${bgp.advertised} advertised`,
    each.priority !== null && `priority ${each.priority}`,
    details?.standby && 'standby',
    each.bandwidth_limit_mbps !== null && `limit ${each.bandwidth_limit_mbps} Mbit/s`,
    details?.bandwidth_ceiling_mbps && `operator's ceiling ${details.bandwidth_ceiling_mbps} Mbit/s`,
    each.extra_local_cidrs.length > 0 && 'extra local CIDRs',
    each.local_nat.length > 0 && 'local NAT',
    each.peer_nat.length > 0 && 'peer NAT',
    each.has_next_psk && 'two keys',
    (each.has_next_psk || details?.key_in_use === 'next_psk') && details?.key_in_use && `${details.key_in_use} in use`,
    details?.partial_pairs.length && `${details.partial_pairs.length} pair(s) partly carried`,
    ...new Set(details?.warnings.map(({ code }) => `warning ${code}`)),
  ];
  return notes.filter((note) => typeof note === 'string');
}

/** Says only when the other gateway cannot take over. To say that it can needs the diagnostics, as `--details` has. */
function otherGatewayNote({ other_gateway: other }: Pick<Row, 'other_gateway'>): string | undefined {
  if (other?.status === 'DOWN') return 'the other gateway is down';
  return other?.active_connections === 0 ? 'no tunnel is up on the other gateway' : undefined;
}
