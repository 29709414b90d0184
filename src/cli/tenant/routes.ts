/** A connection's BGP session and prefixes: in full for `routes`, and shortened for `explain` and `status`. */

import type { Client } from '../../client/api-client.js';
import { type BgpRoutes, type BgpSession, bgpRoutes, REJECTIONS } from '../../model/bgp.js';
import type { Diagnostics } from '../../model/diagnostics.js';
import { naturalOrder } from '../../model/natural-order.js';
import { age } from '../../model/units.js';
import { siteConnection } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { exitWhenStdoutCloses } from '../terminal/exit.js';
import { print, printJson, table } from '../terminal/output.js';
import { findConnection } from './pair-names.js';
import { apiMessageOf, isApiFailure, type SessionFlags, withApi } from './session.js';

const SHOWN_PREFIXES = 5;
const WHY_REJECTED = new Map<string, string>(Object.entries(REJECTIONS));

export function listRoutes(nameOrId: string, flags: SessionFlags & { readonly json?: boolean }): Promise<number> {
  exitWhenStdoutCloses();
  return withApi(flags, async (api) => {
    const { id, route_mode } = await findConnection(api, nameOrId);
    if (route_mode !== 'bgp') throw new SetupError(`Connection ${id} has no BGP, so its routes are its peer CIDRs.`);
    const routes = await fetchRoutes(api, id);
    const rows = [
      ...routes.learned.map((prefix) => [prefix, 'learned']),
      ...routes.rejected.map((prefix) => [prefix, 'rejected', whyRejected(routes, prefix)]),
      ...routes.advertised.map((prefix) => [prefix, 'advertised']),
    ];
    if (flags.json) printJson(routes);
    else if (rows.length > 0) print(table([['PREFIX', 'STATE', 'WHY'], ...rows]));
    else print(`There are no routes. To see why: culvert explain ${id}`);
    return 0;
  });
}

export function sessionText({ state, last_error, bfd }: BgpSession): string {
  return [state, last_error && `(${last_error})`, bfd && `with BFD ${bfd}`].filter(Boolean).join(' ');
}

/** Rows for `explain`. */
export async function describeBgp(api: Client, { bgp, connection_id: id }: Diagnostics): Promise<string[][]> {
  if (!bgp) return [];
  const session = ['BGP session', sessionText(bgp) + (bgp.since ? `, for ${age(bgp.since)}` : '')];
  if (bgp.state !== 'established') return [session];
  try {
    return [session, ...routeRows(await fetchRoutes(api, id), id)];
  } catch (error) {
    // The rest of the explanation is still worth having.
    if (isApiFailure(error)) return [session, ['Routes', apiMessageOf(error)]];
    throw error;
  }
}

function routeRows(routes: BgpRoutes, id: string): string[][] {
  const { learned, rejected, advertised } = routes;
  const byReason = [...new Set(rejected.map((prefix) => whyRejected(routes, prefix)))].map((why) => ({
    why,
    prefixes: rejected.filter((prefix) => whyRejected(routes, prefix) === why),
  }));
  const isShortened = [learned, advertised, ...byReason.map(({ prefixes }) => prefixes)].some(
    ({ length }) => length > SHOWN_PREFIXES,
  );
  return [
    ['Learned', shortened(learned)],
    ...byReason.map(({ why, prefixes }) => ['Rejected', `${shortened(prefixes)}. ${why}`]),
    ['Advertised', shortened(advertised)],
    ...(isShortened ? [['All routes', `culvert routes ${id}`]] : []),
  ];
}

function shortened(prefixes: readonly string[]): string {
  const more = prefixes.length - SHOWN_PREFIXES;
  return (prefixes.slice(0, SHOWN_PREFIXES).join(', ') || 'none') + (more > 0 ? ` and ${more} more` : '');
}

/** A newer agent may give a reason that is not known here. */
function whyRejected({ rejection_reasons }: BgpRoutes, prefix: string): string {
  const reason = rejection_reasons[prefix] ?? '';
  return WHY_REJECTED.get(reason) ?? reason;
}

async function fetchRoutes(api: Client, id: string): Promise<BgpRoutes> {
  const routes = bgpRoutes.parse((await api.request('GET', `${siteConnection.path}/${id}/routes`)).routes);
  for (const list of [routes.learned, routes.rejected, routes.advertised]) list.sort(naturalOrder);
  return routes;
}
