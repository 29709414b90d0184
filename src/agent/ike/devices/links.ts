/** The links that are tunnels' devices: xfrm interfaces, or with ESP in user space the TUN device of each daemon. */
import { readdir, readFile, stat } from 'node:fs/promises';
import { insideOf } from '../../../contract/tunnel-spec.js';
import { deleteLinks, type IpCommand, ip, type Link, listLinks } from '../../../linux/ip.js';
import type { EngineName } from '../../../model/engines.js';
import { isPointToPoint } from '../../../model/route-based.js';
import { insideMtu } from '../../../model/tunnel-mtu.js';
import type { NamespaceLayout } from '../../datapath/datapath.js';
import { addressCommands } from '../../datapath/links.js';
import { groupOfDevice, SHARED_TUN } from '../../firewall/marks.js';
import { ipVersionOf } from '../../firewall/reach.js';
import { KernelStateLost } from '../kernel-state.js';
import { interfaceIdOf, interfaceNameOf, isXfrmInterface } from '../xfrm-interfaces.js';
import type { DeviceTunnel } from './device-tunnel.js';

/** strongSwan reads no longer packets from its TUN device. */
const MAX_TUN_MTU = 1400;
/** The `rdev` of /dev/net/tun: major 10, minor 200. */
const TUN_RDEV = (10 << 8) | 200;

export interface DeviceLink {
  readonly device: number;
  readonly mtu: number;
  /** The inside address of a route-based tunnel, with the length of its network. */
  readonly address: string | undefined;
  /** The peer's, if the link is point-to-point. */
  readonly peerAddress?: string | undefined;
}

export interface XfrmInterface extends DeviceLink {
  readonly engine: EngineName;
}

/** Senders must learn the MTU here: after NAT, an error would no longer find them. */
export function deviceLinkOf({ device, connection }: DeviceTunnel, { uplinkMtu }: NamespaceLayout): DeviceLink {
  const version = ipVersionOf(connection.traffic);
  const mtu = insideMtu(Math.min(connection.mtu, uplinkMtu ?? connection.mtu), version);
  const inside = insideOf(connection);
  return {
    device,
    mtu,
    address: inside?.local,
    peerAddress: inside && isPointToPoint(inside) ? inside.peer : undefined,
  };
}

/** Leaves the namespace with exactly these xfrm interfaces. */
export async function setXfrmInterfaces(namespace: string, wanted: readonly XfrmInterface[]): Promise<void> {
  const present = (await listLinks(namespace)).filter(({ name }) => isXfrmInterface(name));
  const named = new Map(wanted.map((link) => [interfaceNameOf(link.engine, link.device), link]));
  const unwanted = present.filter(({ name }) => !named.has(name));
  await deleteLinks(namespace, unwanted);
  const missing = [...named].filter(([name]) => !present.some((link) => link.name === name));
  await ip(namespace, [
    ...missing.map(([name, link]) => creation(name, link)),
    ...[...named].flatMap(([name, link]) => labelling(name, link, present)),
  ]);
}

/** Makes the TUN device of the daemon with this pid the tunnel's device. */
export async function labelTun(namespace: string, pid: number | undefined, link: DeviceLink): Promise<void> {
  const name = pid === undefined ? undefined : await tunOf(pid);
  if (!name) throw new KernelStateLost("A tunnel's link is gone, so its IKE daemon is restarted.");
  // A daemon takes the first name that is free, and its link cannot be renamed.
  if (name === SHARED_TUN) throw new KernelStateLost(`A tunnel's IKE daemon has taken ${name}, so it is restarted.`);
  await ip(namespace, labelling(name, { ...link, mtu: Math.min(link.mtu, MAX_TUN_MTU) }, await listLinks(namespace)));
}

function creation(name: string, { engine, device }: XfrmInterface): IpCommand {
  return ['link', 'add', name, 'type', 'xfrm', 'dev', 'lo', 'if_id', interfaceIdOf(engine, device)];
}

function labelling(name: string, { device, mtu, ...addresses }: DeviceLink, present: readonly Link[]): IpCommand[] {
  const link = present.find((each) => each.name === name);
  return [
    ['link', 'set', name, 'group', groupOfDevice(device), 'mtu', mtu, 'up'],
    ...addressing(name, addresses, link),
  ];
}

function addressing(
  name: string,
  { address, peerAddress }: Pick<DeviceLink, 'address' | 'peerAddress'>,
  link: Link | undefined,
): IpCommand[] {
  const wanted = address ? [address] : [];
  if (!peerAddress && !link?.peerAddress) return addressCommands(name, wanted, link);
  if (link && link.peerAddress === peerAddress && link.addresses.join() === address) return [];
  const farEnd = peerAddress ? ['peer', peerAddress] : [];
  return [
    ['address', 'flush', 'dev', name, 'scope', 'global'],
    ...wanted.map((each) => ['address', 'add', each, ...farEnd, 'dev', name]),
  ];
}

/**
 * Only the TUN device's descriptor is read. Each read in /proc takes a buffer of 64 KiB, and those for all descriptors of
 * all daemons would grow the agent's heap for good.
 */
async function tunOf(pid: number): Promise<string | undefined> {
  const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
  const files = await Promise.all(descriptors.map((each) => stat(`/proc/${pid}/fd/${each}`).catch(() => undefined)));
  const descriptor = descriptors[files.findIndex((file) => file?.rdev === TUN_RDEV)];
  const text = descriptor ? await readFile(`/proc/${pid}/fdinfo/${descriptor}`, 'utf8').catch(() => '') : '';
  return /^iff:\t(\S+)$/m.exec(text)?.[1];
}
