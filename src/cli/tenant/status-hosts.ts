/** `culvert status --hosts`: the release that each server and agent runs. */
import { z } from 'zod';
import type { Client } from '../../client/api-client.js';
import { Refused } from '../../client/http.js';
import { VPN_AGENTS } from '../../client/parts.js';
import { missingFeatures } from '../../contract/features.js';
import { SetupError } from '../../runtime/failure.js';
import { table } from '../terminal/output.js';

const member = z.object({
  host: z.string(),
  /** Where a server listens. An agent has none. */
  address: z.string().optional(),
  alive: z.boolean(),
  // An older server lists its agents without these two.
  version: z.string().nullable().default(null),
  features: z.array(z.string()).default([]),
});

export type HostRow = z.output<typeof member> & { readonly role: 'server' | 'agent' };

export async function listHosts(api: Client): Promise<HostRow[]> {
  const { servers } = await api.request('GET', 'vpn/servers').catch((error) => {
    if (!(error instanceof Refused) || error.status !== 404) throw error;
    throw new SetupError('This server does not list versions. It is a stock one, or a Culvert before 0.2.');
  });
  const { agents } = await api.request('GET', VPN_AGENTS);
  const rowsOf = (role: HostRow['role'], listed: unknown): HostRow[] =>
    z
      .array(member)
      .parse(listed)
      .map((each) => ({ role, ...each }));
  return [...rowsOf('server', servers), ...rowsOf('agent', agents)];
}

export function hostTable(rows: readonly HostRow[]): string {
  const all = [...new Set(rows.flatMap(({ features }) => features))];
  const serverHosts = rows.filter(({ role }) => role === 'server').map(({ host }) => host);
  // Servers that share a host differ only in where they listen.
  const showsAddresses = new Set(serverHosts).size < serverHosts.length;
  return table([
    ['ROLE', 'HOST', ...(showsAddresses ? ['ADDRESS'] : []), 'ALIVE', 'VERSION', 'LACKS'],
    ...rows.map(({ role, host, address = '', alive, version, features }) => [
      role,
      host,
      ...(showsAddresses ? [address] : []),
      alive ? 'yes' : 'no',
      version ?? 'unknown',
      missingFeatures(all, features).join(', '),
    ]),
  ]);
}
