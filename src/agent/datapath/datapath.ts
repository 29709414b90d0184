/** What the agent needs from a provider: a namespace in which a router's tunnels can run. */
import type { Bus } from '../../bus/bus.js';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import type { AgentConfiguration } from '../../contract/methods.js';
import type { StatusReport } from '../../contract/report.js';
import type { RoutingSpec } from '../../contract/routing-spec.js';
import type { Namespace } from '../../linux/run.js';
import type { ProviderName } from '../../model/network.js';
import type { Down } from '../../model/status.js';
import type { Log } from '../../runtime/log.js';
import type { GatewayFiles } from '../stage/gateway-files.js';

export interface NamespaceLayout {
  readonly namespace: string;
  /** The interfaces that face the tenant. */
  readonly inside: readonly string[];
  /** The subnets behind those interfaces. Traffic to them is never a tunnel's. */
  readonly attached: readonly string[];
  /** The addresses of the namespace's other interfaces. */
  readonly outside: readonly string[];
  /** Set if the namespace is no router, and must forward nothing but its tunnels' traffic. */
  readonly tunnelsOnly: boolean;
  /** Set if the namespace is another agent's, which alone decides whether it forwards. */
  readonly borrowed?: boolean;
}

export interface Election {
  readonly state: NonNullable<StatusReport['ha_state']>;
  /** Changes whenever the other host may have been primary. */
  readonly term: string;
}

export interface Built {
  /** The same object for as long as nothing in it changes. */
  readonly site: NamespaceLayout;
  /** False while the network is not yet passing the site's packets. */
  readonly connected: boolean;
  readonly election?: Election;
  /** Why no tunnel can run here for now. It is the state of all that are enabled. */
  readonly obstacle?: Down | undefined;
  /** What could not be made. The rest of the site works, and `build` is called again. */
  readonly problems: readonly string[];
}

/** One router's place on this host. Repeating a call is harmless. Only `locate` may overlap another. */
export interface GatewayDatapath {
  /** It changes only after a `build` that gave nothing, or with the first. */
  readonly namespace: string;
  /** The site as it is once built, for the firewall. It changes nothing, and waits for no disk or daemon. */
  locate(router: GatewaySpec): Promise<NamespaceLayout | undefined>;
  /**
   * Makes the links and addresses. A namespace that it makes forwards nothing yet. Without `verify`, it may
   * trust that what it made last time is still there. Undefined if the router has no place here for now.
   */
  build(router: GatewaySpec, verify: boolean): Promise<Built | undefined>;
  /** Lets `build` trust that an earlier agent has made this. Gives nothing where it cannot be taken on trust. */
  presume?(routing: RoutingSpec): Promise<NamespaceLayout | undefined>;
  remove(): Promise<void>;
  /** Stops watching, and leaves everything running. */
  detach(): void;
}

export interface GatewayContext {
  readonly routerId: string;
  /** The router's own. */
  readonly folder: string;
  readonly files: GatewayFiles;
  readonly log: Log;
  /** Says that `build` may now find something new. */
  readonly onEvent: () => void;
}

export interface Announcement {
  readonly hostName: string;
  readonly engine: Pick<AgentConfiguration, 'version' | 'features' | 'engine' | 'esp' | 'engines'>;
  readonly bus: Bus;
  readonly log: Log;
  /** Called whenever the host has made itself known anew. */
  readonly onRegistered: () => void;
  /** Called when a router may have come to the host without a hint. */
  readonly onArrival: () => void;
}

export interface Datapath {
  readonly provider: ProviderName;
  /** Whether the network itself keeps a router that has moved away from working here too. */
  readonly fenced: boolean;
  /** Shows the servers that the host is alive, until the returned function is called. */
  announce(announcement: Announcement): () => Promise<void>;
  home(plot: GatewayContext): GatewayDatapath;
  /** Where the other ends of its routers' veths are. */
  outerEnds(): Promise<Namespace[]>;
}
