import { createLog } from '../../runtime/log.js';
import { OvsdbClient, type OvsdbOptions } from '../../wire/ovsdb/client.js';

const TIMEOUT_MS = 3000;

/** Connects, and closes the connection when `work` has ended. */
export async function withClient<T>(
  options: Omit<OvsdbOptions, 'log'>,
  work: (client: OvsdbClient) => Promise<T>,
): Promise<T> {
  const client = new OvsdbClient({ ...options, log: createLog('silent') });
  try {
    await client.ready(TIMEOUT_MS);
    return await work(client);
  } finally {
    client.close();
  }
}
