/**
 * The numbers of the routing tables and rules that the IKE and routing stages add. The IKE daemon's table, 220, and its
 * rule are in `routes.ts`.
 */

export const TABLES = {
  /** Gives the router's own packets for a device a source in the tunnel's local CIDRs. */
  sources: 221,
  behindRouter: 222,
  deviceDaemons: 223,
  pathMtus: 224,
  /** The best of the routes that all BGP sessions have learned. */
  learned: 225,
  /** Plus a device's number: a default route into that device, or with BGP the routes that its session has learned. */
  devices: 10_000,
  /**
   * Plus a tag (`routing/twin/egress.ts`): the routes of one of the twin gateway's connections, or of a best-path group.
   */
  twin: 20_000,
} as const;

export const RULE_PRIORITIES = {
  sourceAddresses: 1,
  local: 2,
  afterLocal: 3,
  twin: 205,
  devices: 210,
  pathMtus: 211,
  /** For a packet whose device has no route for it. */
  learned: 212,
  /** Drops one that has none there either. `sources` and `deviceDaemons` would send it into a tunnel all the same. */
  unlearned: 213,
  /** IKE and ESP take none of the routes that follow. */
  fromGateway: 221,
  sources: 222,
  behindRouter: 223,
  deviceDaemons: 40_001,
} as const;

/** Each owner's routes and rules carry a protocol number of their own, by which it finds them again. */
export const PROTOCOLS = { sourceAddresses: 201, tunnels: 202, twin: 203 } as const;
