import type { Bus } from '../../bus/bus.js';
import type { Algorithm } from '../../model/algorithms.js';
import type { EngineName } from '../../model/engines.js';
import type { Log } from '../../runtime/log.js';
import type { Resolver } from '../../runtime/resolver.js';
import type { Sealer } from '../../runtime/sealer.js';
import type { IdentitySettings } from '../identity/settings.js';
import type { SharingSettings } from '../sharing/settings.js';
import type { Store } from '../store/store.js';
import type { NetworkCore } from './network-core.js';
import type { Provider } from './provider.js';

export interface ServerSettings extends IdentitySettings, SharingSettings {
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
}

/** What the server's use cases work with. */
export interface ServerContext {
  /** The database's. Agents of any other cloud are not served. */
  readonly id: string;
  readonly store: Store;
  readonly sealer: Sealer;
  readonly bus: Bus;
  readonly provider: Provider;
  /** Absent where the network core is the built-in one. */
  readonly core?: NetworkCore | undefined;
  readonly settings: ServerSettings;
  readonly resolve: Resolver;
  readonly now: () => number;
  readonly log: Log;
}
