/** Which tunnels get a device of their own, and which cannot on this host. Pure. */
import type { EspBackend } from '../../../linux/kernel.js';
import type { EngineName } from '../../../model/engines.js';
import { type Down, down } from '../../../model/status.js';
import { groupBy } from '../../../runtime/group-by.js';
import type { Tunnel } from '../engine.js';

export interface DeviceTunnel extends Tunnel {
  readonly device: number;
}

export interface DeviceHost {
  readonly engine: EngineName;
  readonly esp: EspBackend;
  readonly xfrmInterfaces: boolean;
}

export function withDevices(tunnels: readonly Tunnel[]): DeviceTunnel[] {
  return tunnels.flatMap((tunnel) => {
    const { device } = tunnel.connection;
    return device === undefined ? [] : { ...tunnel, device };
  });
}

/** By connection id, why its tunnel cannot have the device that it needs. `tunnels` are oldest first. */
export function refusedDevices(tunnels: readonly Tunnel[], host: DeviceHost): Map<string, Down> {
  const byPeer = groupBy(tunnels, ({ peerAddress }) => peerAddress);
  const whyNot = ({ connection, peerAddress }: Tunnel, field: string): string | undefined => {
    if (host.engine === 'libreswan')
      return `On the host of the router, libreswan cannot run ${field}; use the strongswan flavor.`;
    if (host.esp === 'kernel') {
      const missing = `The kernel of the router's host has no xfrm interfaces, which ${field} needs; tell the operator.`;
      return host.xfrmInterfaces ? undefined : missing;
    }
    const rule = `The host of the router has ESP in user space, where ${field} needs a peer_address`;
    if (connection.peer.type === 'any') return `${rule} other than %any.`;
    const sharing = byPeer.get(peerAddress)?.map((each) => each.connection) ?? [];
    const keeper = sharing.find(({ device }) => device === undefined) ?? sharing[0];
    return keeper === connection ? undefined : `${rule} that no other connection of the router has.`;
  };
  return new Map(
    withDevices(tunnels).flatMap((tunnel) => {
      const { id, traffic } = tunnel.connection;
      const why = whyNot(tunnel, traffic.local_nat ? 'local_nat' : traffic.peer_nat ? 'peer_nat' : 'priority');
      return why ? [[id, down('unsupported_on_host', why)] as const] : [];
    }),
  );
}
