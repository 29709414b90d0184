import type { Log } from '../../../runtime/log.js';
import { OvsdbClient, type OvsdbEndpoint } from '../../../wire/ovsdb/client.js';
import { MONITOR, RowDiff } from './row-diff.js';

const CONNECT_TIMEOUT_MS = 10_000;

/** Deletes every row of the northbound database that is tagged with the cloud, and no other. */
export async function removeCloudRows(endpoint: OvsdbEndpoint, cloudId: string, log: Log): Promise<void> {
  const client = new OvsdbClient({ ...endpoint, database: 'OVN_Northbound', leaderOnly: true, log, monitor: MONITOR });
  const diff = new RowDiff(cloudId);
  client.onChange((changes) => void diff.apply(changes));
  try {
    await client.ready(CONNECT_TIMEOUT_MS);
    const operations = diff.plan(new Map(diff.resources().map((resource) => [resource, []])));
    if (operations.length > 0) await client.transact(operations);
  } finally {
    client.close();
  }
}
