import type { Client } from '../../client/api-client.js';
import { unlessMissing } from '../../client/failures.js';
import { exitWhenStdoutCloses } from '../terminal/exit.js';
import { print, printJson } from '../terminal/output.js';
import { diagnose } from './progress.js';
import { type SessionFlags, withApi } from './session.js';
import { hostTable, listHosts } from './status-hosts.js';
import { StatusLists } from './status-lists.js';
import { type Filters, isFiltered, type Row, rowsOf } from './status-rows.js';
import { tableOf } from './status-table.js';
import { type Watched, watch } from './status-watch.js';

const DETAILS_AT_ONCE = 8;

export interface StatusFlags extends SessionFlags, Filters {
  readonly json?: boolean;
  readonly watch?: boolean;
  readonly hosts?: boolean;
  readonly details?: boolean;
}

export function status(flags: StatusFlags): Promise<number> {
  exitWhenStdoutCloses();
  return withApi(flags, (api) =>
    flags.hosts
      ? show({ next: () => listHosts(api), waits: () => false, format: hostTable }, flags)
      : show(connectionsOf(api, flags), flags),
  );
}

async function show<T>(watched: Watched<T>, flags: StatusFlags): Promise<number> {
  if (flags.watch) return watch(watched, flags.json ?? false);
  const rows = await watched.next();
  if (flags.json) printJson(rows);
  else print(watched.format(rows));
  return 0;
}

function connectionsOf(api: Client, flags: StatusFlags): Watched<Row> {
  const lists = new StatusLists(api);
  return {
    async next() {
      await (flags.watch ? lists.follow() : lists.load());
      const rows = rowsOf(lists, flags);
      return flags.details ? withDetails(api, rows) : rows;
    },
    waits: () => lists.hasFeed,
    format: (rows) => tableOf(rows, isFiltered(flags)),
  };
}

/** A connection that has been deleted meanwhile gets none, nor does any of a stock server. */
async function withDetails(api: Client, rows: readonly Row[]): Promise<Row[]> {
  const detailed = async (each: Row): Promise<Row> => {
    const found = await unlessMissing(diagnose(api, each.id));
    if (!found) return each;
    const { source, key_in_use, standby, bgp, warnings, redundancy, bandwidth_ceiling_mbps, pairs } = found;
    const partial_pairs = pairs.filter(({ state }) => state === 'partial');
    const details = { source, key_in_use, standby, bgp, warnings, redundancy, bandwidth_ceiling_mbps, partial_pairs };
    return { ...each, details };
  };
  const all: Row[] = [];
  for (let start = 0; start < rows.length; start += DETAILS_AT_ONCE)
    all.push(...(await Promise.all(rows.slice(start, start + DETAILS_AT_ONCE).map(detailed))));
  return all;
}
