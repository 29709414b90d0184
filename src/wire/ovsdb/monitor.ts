import type { ColumnType, Schema, TableType } from './schema.js';
import type { Condition } from './values.js';

export interface TableMonitor {
  readonly columns: readonly string[];
  /** A row is copied if any one of them holds, so an empty list copies none. Without a list, all rows are copied. */
  readonly where?: readonly Condition[];
}

export type Monitor = Readonly<Record<string, TableMonitor>>;

export interface MonitorPlan {
  /** The last parameter of `monitor_cond`. */
  readonly requests: Record<string, unknown>;
  /** The part of the schema that is monitored. */
  readonly schema: Schema;
  /** The tables and `table.column`s that this server does not have. */
  readonly missing: readonly string[];
}

/**
 * Fits a monitor to the schema of one server, which may be older than the caller expects. Conditions are passed
 * as they are: without one the replica would quietly lack rows, so it is better that the server refuses.
 */
export function planMonitor(monitor: Monitor, available: Schema): MonitorPlan {
  const requests: Record<string, unknown> = {};
  const schema = new Map<string, TableType>();
  const missing: string[] = [];
  for (const [table, { columns, where }] of Object.entries(monitor)) {
    const offered = available.get(table);
    if (!offered) {
      missing.push(table);
      continue;
    }
    const types = new Map<string, ColumnType>();
    for (const column of columns) {
      const type = offered.get(column);
      if (type) types.set(column, type);
      else missing.push(`${table}.${column}`);
    }
    schema.set(table, types);
    // The server would take an empty list to mean every row.
    requests[table] = [{ columns: [...types.keys()], where: where?.length === 0 ? [false] : where }];
  }
  return { requests, schema, missing };
}
