import type { Role } from '../../model/caller.js';

interface Account {
  id: string;
  name: string;
  description: string;
  enabled: 0 | 1;
  /** Raised by each write that depends on the row; see `claim`. */
  revision: number;
}

/** A list of roles is their names, joined by commas. */
export interface IdentityTables {
  /** The tokens of `culvert token`, which belong to no user. */
  tokens: { digest: string; project_id: string; role: Role; expires_at: number | null };
  projects: Account;
  users: Account & { email: string | null; default_project_id: string | null; password_hash: string | null };
  assignments: { user_id: string; project_id: string; role: Role | 'service' };
  application_credentials: {
    id: string;
    user_id: string;
    project_id: string;
    name: string;
    description: string;
    secret_hash: string;
    roles: string;
    unrestricted: 0 | 1;
    expires_at: number | null;
  };
  /** Users' tokens. Whatever would make one untrue deletes it, so a row that has not expired is valid. */
  logins: {
    digest: string;
    user_id: string;
    project_id: string | null;
    credential_id: string | null;
    roles: string;
    audit_id: string;
    /** The `audit_id` of the login that this token was exchanged for, through any number of others; or its own. */
    chain_id: string;
    issued_at: number;
    expires_at: number;
  };
}

export type Project = IdentityTables['projects'];
export type User = IdentityTables['users'];
export type Credential = IdentityTables['application_credentials'];
export type Login = IdentityTables['logins'];
