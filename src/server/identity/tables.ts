import type { Role } from '../../model/caller.js';

export interface IdentityTables {
  tokens: { digest: string; project_id: string; role: Role; expires_at: number | null };
}
