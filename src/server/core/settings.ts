/** The options of the configuration that the server reads. */
import type { Algorithm } from '../../model/algorithms.js';
import type { EngineName } from '../../model/engines.js';
import type { Quotas } from '../../model/quotas.js';

export interface ServerSettings {
  /** Those that a service may ask for. */
  readonly engines: readonly EngineName[];
  readonly forbiddenAlgorithms: readonly Algorithm[];
  /** How long a new connection may stay PENDING_CREATE while its tunnel is not up. */
  readonly pendingTimeoutMs: number;
  readonly agentDownTimeMs: number;
  readonly automaticFailover: boolean;
  /** The most routers that a failover moves in a second. */
  readonly failoverRate: number;
  /** Where the two hosts of an HA router hear each other; empty if there are no HA routers. */
  readonly haPhysicalNetwork: string;
  /** For projects without a quota of their own. What is absent is unlimited. */
  readonly quotas?: Quotas | undefined;
  /** Without one, audit records go to the server's log. */
  readonly auditLogFile?: string | undefined;
  readonly tokenLifetimeMs: number;
  /** The logarithm of scrypt's cost. */
  readonly passwordRounds: number;
  /** The server's root as clients see it, where that is not what their requests say. */
  readonly publicUrl?: string | undefined;
  /** Whether the `X-Forwarded-*` headers of the nearest proxy are believed. */
  readonly behindProxy?: boolean;
}
