/** What the agent needs from an IKE daemon. */
import type { TunnelSpec } from '../../contract/tunnel-spec.js';
import type { EspBackend } from '../../linux/kernel.js';
import type { ChildSaView, IkeSaView } from '../../model/diagnostics.js';
import type { Capabilities, EngineName } from '../../model/engines.js';
import type { Identity } from '../../model/identity.js';
import type { TunnelState } from '../../model/status.js';
import type { Log } from '../../runtime/log.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import type { GatewayFiles } from '../stage/gateway-files.js';
import type { CountSa } from '../telemetry/traffic.js';

/** An enabled connection, with its addresses and identities worked out. */
export interface Tunnel {
  readonly connection: TunnelSpec;
  readonly localAddress: string;
  readonly peerAddress: string;
  readonly localId: Identity;
  readonly peerId: Identity;
}

export interface Observation {
  /** One for each tunnel, by connection id. */
  readonly states: ReadonlyMap<string, TunnelState>;
  /** When a retry or a deadline is due; Infinity if none is. */
  readonly recheckInMs: number;
}

export interface SubnetPair {
  readonly local: string;
  readonly peer: string;
}

/** What a daemon has for one tunnel, and nothing of its neighbours'. */
export interface SaSnapshot {
  readonly engine: EngineName;
  readonly connection: TunnelSpec;
  readonly ikeSas: IkeSaView[];
  readonly childSas: ChildSaView[];
  readonly pairsUp: readonly SubnetPair[];
  /** Whether it has just been told to start the tunnel. */
  readonly attempted: boolean;
}

export interface IkeResult extends Observation {
  readonly snapshots: ReadonlyMap<string, SaSnapshot>;
}

/** What people have asked of one step. */
export interface Requests {
  /** To count every SA, and to find out all about them, also where that takes more commands. */
  readonly detailed: boolean;
  /** The connections whose SAs are to be closed, and which are to be started without a pause. */
  readonly resets: ReadonlySet<string>;
  /** To trust nothing that an earlier step has set in the kernel. */
  readonly verify: boolean;
}

/** This host's hold on the gateway's address. */
export interface AddressOwnership {
  /** Until then no tunnel is started, as a first packet that is lost costs a second. */
  readonly connected: boolean;
  /** Changes when another host may have spoken for the gateway. Peers then drop our SAs unannounced, so all are made anew. */
  readonly epoch: string;
}

/** The daemon of one router. Calls never overlap. */
export interface IkeDaemon {
  /**
   * Takes one step towards running exactly `tunnels`, and says how they are. It adopts a daemon that is
   * running, starts one that is not, leaves unchanged tunnels alone, and does not wait for any peer.
   */
  converge(
    layout: NamespaceLayout,
    tunnels: readonly Tunnel[],
    ownership: AddressOwnership,
    requests: Requests,
  ): Promise<IkeResult>;
  /** Housekeeping, for a slow timer. */
  maintain(): Promise<void>;
  /** Ends the daemon and removes all that it made. Stopping nothing succeeds. */
  stop(): Promise<void>;
  /** Lets go of the daemon and leaves it running. */
  detach(): void;
}

export interface DaemonContext {
  /** The router's, in which the daemon makes one of its own. */
  readonly folder: string;
  readonly files: GatewayFiles;
  readonly namespace: string;
  readonly log: Log;
  /** Says that `converge` may now find something new. */
  readonly onEvent: () => void;
  readonly count: CountSa;
}

/** What runs tunnels on this host. */
export interface Engines {
  readonly esp: EspBackend;
  /** The first is for routers whose services ask for none. */
  readonly capabilities: readonly Capabilities[];
  /** Also for an engine that is not offered, as what it left behind must be stopped. */
  daemon(name: EngineName, context: DaemonContext): IkeDaemon;
}
