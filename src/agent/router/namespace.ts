/** Makes a namespace into the router that the built-in network core describes. */
import type { DesiredPort, DesiredRouting } from '../../contract/desired.js';
import { type IpCommand, ip, type Link, listLinks } from '../../linux/ip.js';
import {
  deleteNamespace,
  ensureNamespace,
  NO_DUPLICATE_DETECTION,
  namespaceExists,
  setSysctls,
} from '../../linux/namespaces.js';
import { applyTable, type Table } from '../../linux/nftables.js';
import { canonicalAddress, rangeOf, versionOf } from '../../model/addresses.js';
import { messageOf } from '../../runtime/failure.js';
import { type Bridges, linkName } from './bridges.js';
import { interfaceOf, setRoutes } from './routes.js';

const SYSCTLS = {
  ...NO_DUPLICATE_DETECTION,
  // A namespace inherits IPv4 settings from the host. Reverse-path checks do not see the marks that tunnels route by.
  'ipv4/conf/all/rp_filter': 0,
  'ipv4/conf/default/rp_filter': 0,
  'ipv4/conf/default/promote_secondaries': 1,
  // Neighbours learn at once that an address has a new MAC.
  'ipv4/conf/default/arp_notify': 1,
  'ipv6/conf/default/ndisc_notify': 1,
  'ipv6/conf/default/accept_ra': 0,
};

const isPort = (link: Link): boolean => /^q[gr]-/.test(link.name);

/** Gives what went wrong with single ports and routes; one of them failing does not stop the others. */
export async function buildRouter(namespace: string, routing: DesiredRouting, bridges: Bridges): Promise<string[]> {
  const fresh = await ensureNamespace(namespace);
  await setSysctls(namespace, fresh ? { 'ipv4/ip_forward': 0, ...SYSCTLS } : SYSCTLS);
  await applyTable(namespace, 'culvert_router', natTable(routing));

  const links = await listLinks(namespace);
  const wanted = new Set(routing.ports.map(interfaceOf));
  const unwanted = links.filter((link) => isPort(link) && !wanted.has(link.name));
  await ip(namespace, [['link', 'set', 'lo', 'up'], ...unwanted.map((link) => ['link', 'delete', link.name])]);
  if (unwanted.length > 0) await bridges.prune();

  const problems: string[] = [];
  for (const port of routing.ports) {
    const link = links.find((each) => each.name === interfaceOf(port));
    await plug(namespace, port, link, bridges).catch((error) => problems.push(`port ${port.id}: ${messageOf(error)}`));
  }
  await setRoutes(namespace, routing).catch((error) => problems.push(`routes: ${messageOf(error)}`));
  return problems;
}

export async function removeRouter(namespace: string, bridges: Bridges): Promise<void> {
  if (await namespaceExists(namespace)) {
    // The kernel would delete them with the namespace, but only some time later.
    const ports = (await listLinks(namespace)).filter(isPort);
    await ip(
      namespace,
      ports.map((link) => ['link', 'delete', link.name]),
    );
  }
  await deleteNamespace(namespace);
  await bridges.prune();
}

async function plug(namespace: string, port: DesiredPort, link: Link | undefined, bridges: Bridges): Promise<void> {
  const inner = interfaceOf(port);
  const outer = linkName('tap', port.id);
  await bridges.withBridge(port, (bridge) => {
    // A bridge takes the lowest MAC of its ports as its own, so the outer end has a high one.
    const pair = ['address', `fe:ff${port.mac_address.slice(5)}`, 'type', 'veth', 'peer', 'name', inner];
    const create: IpCommand[] = [
      ['link', 'add', outer, 'mtu', port.mtu, ...pair, 'address', port.mac_address, 'netns', namespace],
    ];
    return ip(bridge.namespace, [
      ...(link ? [] : create),
      ['link', 'set', outer, 'mtu', port.mtu, 'master', bridge.name, 'up'],
    ]);
  });
  const present = (link?.addresses ?? []).map(
    (each) => `${canonicalAddress(each.replace(/\/.*/, ''))}/${rangeOf(each).prefix}`,
  );
  await ip(namespace, [
    ['link', 'set', inner, 'mtu', port.mtu],
    ...present
      .filter((each) => !port.addresses.includes(each))
      .map((each) => ['address', 'delete', each, 'dev', inner]),
    ...port.addresses.filter((each) => !present.includes(each)).map((each) => ['address', 'add', each, 'dev', inner]),
    ['link', 'set', inner, 'up'],
  ]);
}

/** With SNAT, IPv4 leaves from the gateway's address, and only replies come back in. */
function natTable({ ports, enable_snat }: DesiredRouting): Table {
  const gateway = enable_snat ? ports.find((port) => port.role === 'gateway') : undefined;
  const address = gateway?.addresses.find((each) => versionOf(each) === 4)?.replace(/\/.*/, '');
  const when = (rule: (name: string) => string): string[] =>
    gateway && address ? [rule(`"${interfaceOf(gateway)}"`)] : [];
  return {
    translate: {
      hook: 'type nat hook postrouting priority 100',
      rules: when((name) => `oifname ${name} meta nfproto ipv4 fib saddr type != local snat ip to ${address}`),
    },
    forward: {
      hook: 'type filter hook forward priority 0',
      rules: when((name) => `iifname ${name} meta nfproto ipv4 ct state { new, invalid } drop`),
    },
  };
}
