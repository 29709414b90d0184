/**
 * What the agent needs from an IKE engine, which is strongSwan or Libreswan.
 *
 * Each gateway has one daemon, which outlives the agent. Both engines have the same parts: `plan.ts` turns tunnels into
 * the daemon's configuration, `session.ts` talks to the daemon, `sas.ts` parses its SAs, `controller.ts` decides which
 * SAs to close and which to initiate, and `diagnosis.ts` reads the reasons for failures from its log.
 */
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import type { Certificate } from '../../ipsec/pki/certificate.js';
import type { EspBackend } from '../../linux/kernel.js';
import type { Range } from '../../model/addresses.js';
import type { ChildSaView, IkeSaView, Traffic } from '../../model/diagnostics.js';
import type { Capabilities, EngineName } from '../../model/engines.js';
import type { Identity } from '../../model/identity.js';
import type { TunnelState } from '../../model/status.js';
import type { Log } from '../../runtime/log.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import type { GatewayFiles } from '../stage/gateway-files.js';

/** An enabled connection, with its addresses and identities worked out. */
export interface Tunnel {
  readonly connection: TunnelSpec;
  readonly localAddress: string;
  /** `%any` for a peer that calls from any address. It may then call any of the gateway's addresses. */
  readonly peerAddress: string;
  readonly localId: Identity;
  readonly peerId: Identity;
}

export interface Observation {
  /** One for each tunnel, by connection id. */
  readonly states: ReadonlyMap<string, TunnelState>;
  /** The time until a retry or a deadline is due, or Infinity if none is. */
  readonly recheckInMs: number;
}

export interface SubnetPair {
  readonly local: string;
  readonly peer: string;
}

/** The SAs that a daemon has for one tunnel. It holds nothing of other tunnels. */
export interface SaSnapshot {
  readonly engine: EngineName;
  readonly connection: TunnelSpec;
  readonly ikeSas: IkeSaView[];
  readonly childSas: ChildSaView[];
  readonly pairsUp: readonly SubnetPair[];
  /** Whether the daemon has just been told to initiate the tunnel. */
  readonly attempted: boolean;
  /** Set while its SAs were authenticated with the connection's `next_psk`. */
  readonly usesNextKey?: boolean;
  /** From the peer's certificate to its root, while an IKE SA is up and if the daemon shows it. */
  readonly peerChain?: readonly Certificate[] | undefined;
  /** Set while its SAs are up but the peer, or we, have refused to replace them. It says why, and what to do. */
  readonly rekeyRefusal?: string | undefined;
  /** Set while a connection with a lower priority carries some of the pairs that it has up. */
  readonly standby?: boolean;
}

export interface IkeResult extends Observation {
  readonly snapshots: ReadonlyMap<string, SaSnapshot>;
  /** Left out where no daemon has listed its SAs. */
  readonly activeSas?: readonly ActiveSa[];
}

/** A child SA that carries a connection's traffic, also one of earlier settings that is not replaced yet. */
export interface ActiveSa {
  readonly connectionId: string;
  /** The traffic selectors, which the peer may have narrowed. */
  readonly local: readonly Range[];
  readonly peer: readonly Range[];
  /** Eight hex digits. */
  readonly spiIn: string;
  /** Where the IKE SA sends to. */
  readonly peerAddress: string;
  readonly peerPort: number;
  readonly peerBehindNat: boolean;
  /** Whether the peer installed its side first, as the responder does in IKEv2. */
  readonly confirmed: boolean;
}

/** What one step is to do beyond its usual work. */
export interface Requests {
  /** Read the counters and algorithms of every SA, even where that takes more commands. */
  readonly detailed: boolean;
  /** The ids of the connections whose SAs are to be closed and then initiated again at once. */
  readonly resets: ReadonlySet<string>;
  /** Read the kernel's state, and do not rely on what earlier steps have set there. */
  readonly verify: boolean;
  /** The ids of the BGP connections that have no route to offer. Another tunnel carries their traffic, if one can. */
  readonly withoutRoutes?: ReadonlySet<string>;
}

/** Whether this host has the gateway's address, and since when. */
export interface AddressOwnership {
  /**
   * Whether the network passes the gateway's packets. No tunnel is initiated before, as a lost request costs a second.
   */
  readonly connected: boolean;
  /**
   * Changes whenever another host may have used the gateway's address. Peers then drop our SAs without telling us, so
   * the epoch is part of every SA's name, and a change renegotiates all tunnels.
   */
  readonly epoch: string;
}

/** The IKE daemon of one gateway. Calls never overlap. */
export interface IkeDaemon {
  /**
   * Takes one step towards running exactly `tunnels`, and returns their states. It adopts a daemon that is running,
   * starts one that is not, leaves unchanged tunnels alone, and does not wait for any peer. A state always describes
   * the tunnel as it is given here, never its earlier settings.
   */
  converge(
    layout: NamespaceLayout,
    tunnels: readonly Tunnel[],
    ownership: AddressOwnership,
    requests: Requests,
  ): Promise<IkeResult>;
  /** Periodic maintenance, such as trimming the daemon's log. */
  maintain(): Promise<void>;
  /**
   * Ends the daemon's process, after reading its counters, and keeps its files. The next `converge` starts the
   * installed program. Returns false if no daemon was running.
   */
  terminate(): Promise<boolean>;
  /** Ends the daemon and removes all that it made. Stopping nothing succeeds. */
  stop(): Promise<void>;
  /** Stops watching the daemon, and leaves it running. */
  detach(): void;
}

/** Reports how much one SA of a connection has carried so far. */
export type CountSa = (connectionId: string, sa: string, counts: Partial<Traffic>) => void;

export interface DaemonContext {
  /** The gateway's folder. The daemon's files go into a subfolder. */
  readonly folder: string;
  readonly files: GatewayFiles;
  readonly namespace: string;
  readonly log: Log;
  /** Called when `converge` may now observe something new. */
  readonly onEvent: () => void;
  readonly count: CountSa;
  /** True during the pass that has made the namespace. No daemon can have left anything in it. */
  readonly inNewNamespace?: () => boolean;
  /** Set for a further daemon of the gateway, which runs the one tunnel that has this device. */
  readonly device?: {
    readonly number: number;
    /** Called in each step before the daemon is given its tunnel. It may throw a `KernelStateLost`. */
    readonly prepare: (pid: number | undefined) => Promise<void>;
  };
}

/** What an installed engine says of itself. */
export interface EngineReport {
  /** The kernel's limits are not among them. */
  readonly capabilities: Capabilities;
  /** What the operator should put right, each with how. */
  readonly warnings: readonly string[];
}

/** The IKE engines of this host. */
export interface Engines {
  readonly esp: EspBackend;
  /** One for each enabled engine. The first is the default, for services without a flavor. */
  readonly capabilities: readonly Capabilities[];
  /** This also works for an engine that is not enabled, because a daemon that it left must be stopped. */
  daemon(name: EngineName, context: DaemonContext): IkeDaemon;
}
