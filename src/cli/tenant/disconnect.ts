import type { Client, View } from '../../client/api-client.js';
import { siteConnection } from '../../model/vpn.js';
import { print, printJson } from '../terminal/output.js';
import { removeSecondGateway } from './gateways.js';
import { catchInterruption } from './interruption.js';
import { WITHOUT_KEYS } from './keys.js';
import { findTunnels } from './pair-names.js';
import { findOne, type SessionFlags, withApi } from './session.js';
import { PARTS, type Removal, removeUnusedParts } from './unused-parts.js';

export interface DisconnectFlags extends SessionFlags {
  readonly json?: boolean;
  readonly keepService?: boolean;
}

interface Deleted {
  readonly id: string;
  readonly parts: readonly Removal[];
}

export function disconnect(nameOrId: string, flags: DisconnectFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const tunnels = await findTunnels(api, nameOrId);
    const connections = tunnels.length > 0 ? tunnels : [await findOne(api, siteConnection, nameOrId, WITHOUT_KEYS)];
    // Once a connection is gone, nothing leads to its parts any more, so this must run to its end.
    catchInterruption();
    const deleted: Deleted[] = [];
    for (const connection of connections) deleted.push(await deleteWithParts(api, connection, flags));
    if (flags.json) printJson(tunnels.length > 0 ? { connections: deleted } : deleted[0]);
    return deleted.some(({ parts }) => parts.some(({ outcome }) => outcome === 'failed')) ? 1 : 0;
  });
}

async function deleteWithParts(api: Client, connection: View, flags: DisconnectFlags): Promise<Deleted> {
  await api.remove(siteConnection, connection.id);
  const fields = Object.keys(PARTS).filter((field) => !(flags.keepService && field === 'vpnservice_id'));
  const parts = await removeUnusedParts(api, connection, fields);
  if (connection.gateway_index === 1 && !flags.keepService)
    parts.push(...(await removeSecondGateway(api, String(connection.vpnservice_id))));
  if (!flags.json)
    print([`Connection ${connection.id} is deleted.`, ...parts.map(({ message }) => message)].join('\n'));
  return { id: connection.id, parts };
}
