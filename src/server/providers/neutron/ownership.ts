/** How what is made for a VPN is known again in Neutron. The names are stock VPNaaS's. */
import { Unreachable } from '../../../client/http.js';
import type { Sender } from '../../../client/login.js';
import type { IpVersion } from '../../../model/addresses.js';
import { ApiError } from '../../../model/errors.js';
import { NO_PROJECT } from '../../../model/network.js';
import type { Authority } from '../../identity/authority.js';

export const GATEWAY_PORT = 'vpn-gw-';
export const TRANSIT_PORT = 'vpn-ns-';
export const TRANSIT_NETWORK = 'vpn-transit-network-';

export function transitSubnetName(routerId: string, version: IpVersion): string {
  return `vpn-transit-subnet${version === 6 ? '6' : ''}-${routerId}`;
}

export interface Maker {
  /** The service account's. */
  readonly projectId: string;
  /** The description of all that the servers of this database make. */
  readonly mark: string;
}

/** Asks Keystone for the account's project, once. With less than an admin's rights, things would seem to be gone. */
export function makerOf(account: Sender, keystone: Authority | undefined, cloudId: string): () => Promise<Maker> {
  let maker: Maker | undefined;
  return async () => {
    if (maker) return maker;
    const self = await keystone?.identify(await account.token()).catch((error) => {
      if (!(error instanceof ApiError)) throw error;
    });
    if (self?.role !== 'admin') throw new Unreachable('Give the account of [keystone_authtoken] the role "admin".');
    maker = { projectId: self.projectId, mark: `Made by Culvert ${cloudId}` };
    return maker;
  };
}

interface Thing {
  readonly project_id: string;
  readonly description?: string | null | undefined;
}

/** A tenant can give a thing any name, but cannot put it in our project, nor in stock's, which is none. */
export function isHidden({ projectId }: Maker, { project_id }: Thing): boolean {
  return project_id === projectId || project_id === NO_PROJECT;
}

export function isMarked({ projectId, mark }: Maker, { project_id, description }: Thing): boolean {
  return project_id === projectId && description === mark;
}
