/**
 * Which connections a stock agent cannot run, and which traffic must then be kept from its gateway.
 *
 * A stock agent is not given such a connection, and has no firewall: its gateway would forward that peer's traffic in
 * clear. So the router's routes for those peer CIDRs lead to an address that nothing has.
 */
import { requiredFeatures } from '../../../contract/features.js';
import { contains, rangeOf, versionOf } from '../../../model/addresses.js';
import { type Down, down } from '../../../model/status.js';
import { memoize } from '../../../runtime/memoize.js';
import { connectionsOfRouter, loadSelectors } from '../../queries/connections.js';
import { findRow, getRow } from '../../resources/collection.js';
import { IKE_POLICIES, IPSEC_POLICIES, SERVICES, SUBNETS } from '../../resources/sources.js';
import { splitList } from '../../store/lists.js';
import type { Db } from '../../store/tables.js';

/** A connection's CIDRs, as the router sees them. */
interface Traffic {
  readonly local: readonly string[];
  readonly peer: readonly string[];
}

export interface StockSupport {
  readonly unsupported: readonly (Traffic & { readonly id: string; readonly state: Down })[];
  /** The enabled connections that the agent runs. It is empty unless one is unsupported. */
  readonly running: readonly Traffic[];
}

export const ALL_SUPPORTED: StockSupport = { unsupported: [], running: [] };

/** What a stock agent could run of this router, whichever agent it has now. No secret is decrypted. */
export async function loadStockSupport(db: Db, routerId: string): Promise<StockSupport> {
  const rows = await connectionsOfRouter(db, routerId);
  const { peersOf, localSubnetsOf } = await loadSelectors(db, rows);
  const ikeOf = memoize((id) => getRow(db, IKE_POLICIES, id));
  const ipsecOf = memoize((id) => getRow(db, IPSEC_POLICIES, id));
  const serviceOf = memoize((id) => getRow(db, SERVICES, id));
  const cidrOf = memoize(async (id) => (await findRow(db, SUBNETS, id))?.cidr);
  const unsupported = [];
  const running = [];
  for (const row of rows) {
    const service = await serviceOf(row.vpnservice_id);
    const local = splitList(row.extra_local_cidrs);
    for (const id of service.subnet_id ? [service.subnet_id] : localSubnetsOf(row))
      local.push(...[(await cidrOf(id)) || []].flat());
    const traffic = { local, peer: peersOf(row) };
    const features = requiredFeatures(row, await ikeOf(row.ikepolicy_id), await ipsecOf(row.ipsecpolicy_id));
    const lacking = lackedByStockAgent(features, traffic.peer);
    if (lacking.length > 0) unsupported.push({ ...traffic, id: row.id, state: unsupportedState(lacking) });
    else if (row.admin_state_up && service.admin_state_up) running.push(traffic);
  }
  return unsupported.length > 0 ? { unsupported, running } : ALL_SUPPORTED;
}

/** A stock agent has no feature. It also fails to add the route to an IPv6 subnet, which ends its sync for every router. */
export function lackedByStockAgent(features: readonly string[], cidrs: readonly string[]): string[] {
  return [...features, ...(cidrs.some((cidr) => versionOf(cidr) === 6) ? ['IPv6 subnets'] : [])];
}

/**
 * Whether the route to `destination` must lead nowhere. A route cannot tell sources apart, so it is left to a running
 * connection only if that one encrypts for all the local CIDRs of the unsupported one. IPv6 leads nowhere as it is,
 * since a stock agent's gateway has no IPv6 address on the transit network.
 */
export function isBlocked({ unsupported, running }: StockSupport, destination: string): boolean {
  if (versionOf(destination) === 6) return false;
  const covers = (cidrs: readonly string[], cidr: string): boolean =>
    cidrs.some((each) => contains(rangeOf(each), rangeOf(cidr)));
  const concerned = unsupported.filter(({ peer }) => covers(peer, destination));
  if (concerned.length === 0) return false;
  const encrypted = running.flatMap(({ local, peer }) => (covers(peer, destination) ? local : []));
  return encrypted.length === 0 || concerned.some(({ local }) => !local.every((cidr) => covers(encrypted, cidr)));
}

function unsupportedState(lacking: readonly string[]): Down {
  return down(
    'unsupported_on_host',
    `The router's host runs Neutron's own agent, which does not support ${lacking.join(', ')}; ask the operator for a host with Culvert's agent.`,
  );
}
