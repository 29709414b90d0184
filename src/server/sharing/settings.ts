import type { Quotas } from '../../model/quotas.js';

export interface SharingSettings {
  /** For projects without a quota of their own. What is absent is unlimited. */
  readonly quotas?: Quotas | undefined;
  /** Without one, audit records go to the server's log. */
  readonly auditLogFile?: string | undefined;
}
