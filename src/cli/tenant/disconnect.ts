import { siteConnection } from '../../model/vpn.js';
import { print, printJson } from '../terminal/output.js';
import { catchInterruption } from './progress.js';
import { findOne, type SessionFlags, withApi } from './session.js';
import { PARTS, removeUnusedParts } from './unused-parts.js';

export interface DisconnectFlags extends SessionFlags {
  readonly json?: boolean;
  readonly keepService?: boolean;
}

export function disconnect(nameOrId: string, flags: DisconnectFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const connection = await findOne(api, siteConnection, nameOrId);
    // Once the connection is gone, nothing leads to its parts any more, so this must run to its end.
    catchInterruption();
    await api.remove(siteConnection, connection.id);
    const fields = Object.keys(PARTS).filter((field) => !(flags.keepService && field === 'vpnservice_id'));
    const parts = await removeUnusedParts(api, connection, fields);
    if (flags.json) printJson({ id: connection.id, parts });
    else print([`Connection ${connection.id} is deleted.`, ...parts.map(({ message }) => message)].join('\n'));
    return parts.some(({ outcome }) => outcome === 'failed') ? 1 : 0;
  });
}
