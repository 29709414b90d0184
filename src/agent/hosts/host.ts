/** What the agent needs from a provider: a namespace in which a router's tunnels can run. */
import type { DesiredRouter } from '../../contract/desired.js';

export interface Site {
  readonly namespace: string;
  /** The interfaces that face the tenant. */
  readonly inside: readonly string[];
  /** The subnets on those interfaces. Traffic to them is never a tunnel's. */
  readonly attached: readonly string[];
  /** The addresses that the namespace holds on its other interfaces, now. */
  readonly outside: readonly string[];
}

export interface Built {
  readonly site: Site;
  /** What could not be made. The rest of the site works, and `build` is called again. */
  readonly problems: readonly string[];
}

/** One router's place on this host. Calls never overlap, and repeating one is harmless. */
export interface RouterHome {
  readonly namespace: string;
  /**
   * Makes the links and addresses. A namespace that it makes forwards nothing yet. Without `verify`, it may
   * trust that what it made last time is still there.
   */
  build(router: DesiredRouter, verify: boolean): Promise<Built>;
  setForwarding(on: boolean): Promise<void>;
  remove(): Promise<void>;
}

export interface Host {
  readonly provider: string;
  readonly bridgeMappings: ReadonlyMap<string, string>;
  home(routerId: string): RouterHome;
}
