/** Tells the resources that were created for a VPN from a tenant's resources of the same name. */
import { Unreachable } from '../../../client/http.js';
import type { Sender } from '../../../client/login.js';
import { ApiError } from '../../../model/errors.js';
import { NO_PROJECT } from '../../../model/network.js';
import type { Authenticator } from '../../identity/authenticator.js';

export interface Owner {
  /** The project of the service account. */
  readonly projectId: string;
  /** The `description` of every resource that the servers of this database create. */
  readonly mark: string;
}

/**
 * Asks Keystone for the account's project, once. The account must be an admin, or resources would seem to be missing.
 */
export function ownerOf(account: Sender, keystone: Authenticator | undefined, cloudId: string): () => Promise<Owner> {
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

/**
 * A tenant can give a resource any name. It cannot put one in our project, nor without a project as stock VPNaaS does.
 */
export function isServiceOwned({ projectId }: Owner, { project_id }: Ownable): boolean {
  return project_id === projectId || project_id === NO_PROJECT;
}

export function isOurs({ projectId, mark }: Owner, { project_id, description }: Ownable): boolean {
  return project_id === projectId && description === mark;
}
