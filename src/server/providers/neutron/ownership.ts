/** How what is made for a VPN is known again in Neutron. The names are stock VPNaaS's. */
import { Unreachable } from '../../../client/http.js';
import type { Sender } from '../../../client/login.js';
import { ApiError } from '../../../model/errors.js';
import { NO_PROJECT } from '../../../model/network.js';
import type { Authority } from '../../identity/authority.js';

export interface Owner {
  /** The service account's. */
  readonly projectId: string;
  /** The description of all that the servers of this database make. */
  readonly mark: string;
}

/** Asks Keystone for the account's project, once. With less than an admin's rights, things would seem to be gone. */
export function ownerOf(account: Sender, keystone: Authority | undefined, cloudId: string): () => Promise<Owner> {
  let owner: Owner | undefined;
  return async () => {
    if (owner) return owner;
    const self = await keystone?.identify(await account.token()).catch((error) => {
      if (!(error instanceof ApiError)) throw error;
    });
    if (self?.role !== 'admin') throw new Unreachable('Give the account of [keystone_authtoken] the role "admin".');
    owner = { projectId: self.projectId, mark: `Made by Culvert ${cloudId}` };
    return owner;
  };
}

export interface Ownable {
  readonly project_id: string;
  readonly description?: string | null | undefined;
}

/** A tenant can give a thing any name, but cannot put it in our project, nor in stock's, which is none. */
export function isServiceOwned({ projectId }: Owner, { project_id }: Ownable): boolean {
  return project_id === projectId || project_id === NO_PROJECT;
}

export function isOurs({ projectId, mark }: Owner, { project_id, description }: Ownable): boolean {
  return project_id === projectId && description === mark;
}
