/**
 * A gateway's namespace and its veth pairs. The `l3` and `ovn` datapaths differ in what the outer ends are attached to.
 */
import type { PortSpec } from '../../contract/routing-spec.js';
import { deleteLinks, type IpCommand, type Link, listLinks } from '../../linux/ip.js';
import {
  deleteNamespace,
  ensureNamespace,
  NO_DUPLICATE_DETECTION,
  namespaceExists,
  type Sysctls,
  setSysctls,
} from '../../linux/namespaces.js';
import { canonicalAddress, rangeOf } from '../../model/addresses.js';

export interface Veth {
  readonly inner: string;
  readonly outer: string;
  readonly mac: string;
  readonly mtu: number;
  /** Undefined where keepalived sets them. */
  readonly addresses: readonly string[] | undefined;
}

const SYSCTLS = {
  ...NO_DUPLICATE_DETECTION,
  // A namespace inherits IPv4 settings from the host. Reverse-path checks do not see the marks that tunnels route by.
  'ipv4/conf/all/rp_filter': 0,
  'ipv4/conf/default/rp_filter': 0,
  'ipv4/conf/default/promote_secondaries': 1,
  // Each link uses ARP only for its own addresses. A tenant's address must not appear on a network that tenants share.
  'ipv4/conf/all/arp_ignore': 1,
  'ipv4/conf/all/arp_announce': 2,
  // Neighbours learn at once that an address has a new MAC.
  'ipv4/conf/default/arp_notify': 1,
};

/** Unlike IPv4's, these defaults do not reach a link that is already there. */
const IPV6_SYSCTLS = { accept_dad: 0, accept_ra: 0, ndisc_notify: 1 };

/** The kernel takes 15 characters. Neutron uses 14, and a stock agent's links must have the same names as ours. */
export function linkName(prefix: string, id: string): string {
  return `${prefix}${id}`.slice(0, 14);
}

export function bareAddress(withPrefix: string): string {
  return canonicalAddress(withPrefix.replace(/\/.*/, ''));
}

export function vethOf(port: PortSpec, inner: string): Veth {
  return { inner, outer: linkName('tap', port.id), mac: port.mac_address, mtu: port.mtu, addresses: port.addresses };
}

/** Creates the namespace if need be, sets its sysctls, and returns its links. */
export async function prepareNamespace(namespace: string): Promise<Link[]> {
  const links = (await ensureNamespace(namespace)) ? [] : await listLinks(namespace);
  await setSysctls(namespace, sysctlsFor(links));
  return links;
}

/** While no link is up yet, the sysctls also turn off forwarding, which a namespace may inherit from the host. */
export function sysctlsFor(links: readonly Pick<Link, 'name' | 'up'>[]): Sysctls {
  const veths = links.filter(({ name }) => name !== 'lo');
  const ipv6 = ['default', ...veths.map(({ name }) => name)].flatMap((device) =>
    Object.entries(IPV6_SYSCTLS).map(([key, value]) => [`ipv6/conf/${device}/${key}`, value]),
  );
  const idle = veths.every(({ up }) => !up) && { 'ipv4/ip_forward': 0 };
  return { ...idle, ...SYSCTLS, ...Object.fromEntries(ipv6) };
}

export async function removeNamespace(namespace: string, isVeth: (link: Link) => boolean): Promise<void> {
  // The kernel would delete them with the namespace, but only some time later.
  if (await namespaceExists(namespace)) await deleteLinks(namespace, (await listLinks(namespace)).filter(isVeth));
  await deleteNamespace(namespace);
}

/** This command runs in the outer end's namespace. */
export function createVeth({ inner, outer, mac, mtu }: Veth, namespace: string): IpCommand {
  // A bridge takes the lowest MAC of its ports as its own, so the outer end has a high one.
  const peer = ['peer', 'name', inner, 'address', mac, 'netns', namespace];
  return ['link', 'add', outer, 'mtu', mtu, 'address', `fe:ff${mac.slice(5)}`, 'type', 'veth', ...peer];
}

/** `link` is the inner end as it is now, if it exists. */
export function innerEndCommands({ inner, mac, mtu, addresses }: Veth, link: Link | undefined): IpCommand[] {
  return [
    ['link', 'set', inner, 'mtu', mtu, ...(link && link.mac !== mac ? ['address', mac] : [])],
    ...(addresses ? addressCommands(inner, addresses, link) : []),
    ['link', 'set', inner, 'up'],
  ];
}

export function addressesOf(link: Link | undefined): string[] {
  return (link?.addresses ?? []).map((each) => `${bareAddress(each)}/${rangeOf(each).prefix}`);
}

export function addressCommands(device: string, wanted: readonly string[], link: Link | undefined): IpCommand[] {
  const present = addressesOf(link);
  return [
    ...present.filter((each) => !wanted.includes(each)).map((each) => ['address', 'delete', each, 'dev', device]),
    ...wanted.filter((each) => !present.includes(each)).map((each) => ['address', 'add', each, 'dev', device]),
  ];
}
