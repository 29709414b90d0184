/** How the two connections that one `connect` makes are named, and found again. */
import type { Client, View } from '../../client/api-client.js';
import { nameInPair, REDUNDANT_DESCRIPTION } from '../../client/new-connection.js';
import { quote } from '../../model/errors.js';
import { siteConnection } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { WITHOUT_KEYS } from './keys.js';
import { findOne } from './session.js';

/** Never change this, or what has been made with it is no longer found. */
export const AWS_DESCRIPTION_START = 'A tunnel of the AWS VPN connection ';

/** Returns the connection without its keys. For the name of a pair, the error lists the pair's connections. */
export function findConnection(api: Client, nameOrId: string): Promise<View> {
  return findOne(api, siteConnection, nameOrId, WITHOUT_KEYS).catch(async (error) => {
    const names = error instanceof SetupError ? (await findTunnels(api, nameOrId)).map(({ name }) => name) : [];
    throw names.length > 0 ? new SetupError(`${quote(nameOrId)} is a pair. Give one of: ${names.join(', ')}.`) : error;
  });
}

/**
 * The connections NAME-1 and NAME-2 of a pair, recognised by the description that `connect` gave them. Empty if a
 * connection has exactly this name.
 */
export async function findTunnels(api: Client, name: string): Promise<View[]> {
  const names = [0, 1].map((index) => nameInPair(name, index));
  const query = [name, ...names].map((each) => `name=${encodeURIComponent(each)}`).join('&');
  const found = await api.list(siteConnection, `${query}&${WITHOUT_KEYS}`);
  if (found.some((each) => each.name === name)) return [];
  const isMarked = ({ description }: View): boolean =>
    description === REDUNDANT_DESCRIPTION || String(description).startsWith(AWS_DESCRIPTION_START);
  const tunnels = names.flatMap((each) => found.filter((one) => one.name === each && isMarked(one)));
  if (new Set(tunnels.map(({ vpnservice_id, description }) => `${vpnservice_id} ${description}`)).size < 2)
    return tunnels;
  throw new SetupError(`${quote(name)} is ambiguous. Give one of: ${tunnels.map(({ id }) => id).join(', ')}.`);
}
