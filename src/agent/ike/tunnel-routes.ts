/**
 * The policy routing that the IKE stage adds, with the tables and rule priorities of `routing-plan.ts`.
 *
 * - Each device has a table, which a packet reaches by the mark that `devices/table.ts` has given it. It holds a
 *   default route into the device, or with BGP the routes that BIRD has learned.
 * - The gateway's own packets are routed before they are marked. The table `sources` gives those for a device's peer
 *   CIDRs a source address that the tunnel may carry.
 * - A peer whose connection has a low MTU gets a host route with that MTU, for IKE and ESP.
 * - Under OVN, LANs behind the router are routed over the transit network.
 */
import { bgpOf } from '../../contract/tunnel-spec.js';
import { type Link, listLinks } from '../../linux/ip.js';
import { setSysctls } from '../../linux/namespaces.js';
import { nextHops, type Route, type Rule, setPolicyRouting } from '../../linux/policy-routing.js';
import { canonicalCidr, contains, EVERYTHING, hostCidr, intersect, rangeOf, versionOf } from '../../model/addresses.js';
import { localView } from '../../model/nat.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import { bareAddress } from '../datapath/links.js';
import { BYPASS_MARK, DEVICE_MARK, DEVICE_MASK, groupOfDevice, hex } from '../firewall/marks.js';
import { ipVersionOf, reachAtRouter } from '../firewall/reach.js';
import type { DeviceTunnel } from './devices/device-tunnel.js';
import type { PathMtu } from './path-mtu.js';
import { PROTOCOLS, RULE_PRIORITIES, TABLES } from './routing-plan.js';
import { SOURCE_ADDRESS_LINK } from './source-addresses.js';

const MAIN_TABLE = 254;
const FOR_A_DEVICE = ['fwmark', `${hex(DEVICE_MARK)}/${hex(DEVICE_MARK)}`];

export interface TunnelRoutes {
  readonly layout: NamespaceLayout;
  readonly devices: readonly Pick<DeviceTunnel['connection'], 'device' | 'traffic'>[];
  readonly pathMtus: readonly PathMtu[];
}

/** Given undefined, it removes them all. A peer that has no route, and a device that has no link, are left out. */
export async function setTunnelRoutes(namespace: string, wanted: TunnelRoutes | undefined): Promise<void> {
  const links = wanted?.devices.length ? await listLinks(namespace) : [];
  const routes = wanted
    ? [...deviceRoutes(wanted, links), ...routesBehindRouter(wanted.layout), ...(await mtuRoutes(namespace, wanted))]
    : [];
  await setPolicyRouting(namespace, PROTOCOLS.tunnels, {
    routes,
    rules: wanted ? rulesFor(routes, wanted) : [],
  });
  // By default the kernel hashes only addresses, and all flows between two machines would take one tunnel.
  if (wanted?.devices.some(bgpOf))
    await setSysctls(namespace, { 'ipv4/fib_multipath_hash_policy': 1, 'ipv6/fib_multipath_hash_policy': 1 });
}

function deviceRoutes({ layout, devices }: TunnelRoutes, links: readonly Link[]): Route[] {
  const isOnlySource = ({ name }: Link): number => Number(name === SOURCE_ADDRESS_LINK);
  const addresses = links
    .toSorted((a, b) => isOnlySource(a) - isOnlySource(b))
    .flatMap((link) => link.addresses.map(bareAddress));
  const routes = devices.flatMap(({ device = 0, traffic }): Route[] => {
    const link = links.find(({ group, up }) => up && group === groupOfDevice(device));
    if (!link) return [];
    const { local_cidrs, peer_cidrs } = localView(traffic);
    const { local } = reachAtRouter(traffic);
    // The connection's subnets come before its extra CIDRs.
    const [source] = local_cidrs.flatMap((cidr) => {
      const ranges = intersect([rangeOf(cidr)], local);
      return addresses.filter((address) => ranges.some((range) => contains(range, rangeOf(address))));
    });
    const everything = EVERYTHING[ipVersionOf(traffic)];
    const way = ['dev', link.name, ...(source ? ['src', source] : [])];
    const all = { table: TABLES.devices + device, destination: everything, metric: 1, way: ['dev', link.name] };
    return [
      ...(bgpOf({ traffic }) ? [] : [all]),
      ...peer_cidrs.map((cidr) => ({
        table: TABLES.sources,
        destination: canonicalCidr(cidr),
        metric: 1 + device,
        way,
      })),
    ];
  });
  // An attached subnet wins over a peer CIDR that overlaps it, whichever is the narrower.
  const attached = routes.length > 0 ? layout.attached.map(rangeOf) : [];
  const throws = [...new Set(routes.length > 0 ? layout.attached : [])].map(
    (destination): Route => ({ table: TABLES.sources, destination, metric: 1, type: 'throw', way: [] }),
  );
  const isAttached = ({ table, destination }: Route): boolean =>
    table === TABLES.sources && attached.some((subnet) => contains(subnet, rangeOf(destination)));
  return [...throws, ...routes.filter((route) => !isAttached(route))];
}

function routesBehindRouter({ behindRouter = [] }: NamespaceLayout): Route[] {
  return behindRouter.map(({ destination, via, device }) => ({
    table: TABLES.behindRouter,
    destination,
    metric: 1,
    way: ['via', via, 'dev', device, 'onlink'],
  }));
}

/** With a locked MTU, the kernel fragments what is longer, and an SA in the kernel takes its own MTU from it. */
async function mtuRoutes(namespace: string, { pathMtus }: TunnelRoutes): Promise<Route[]> {
  const addresses = pathMtus.map(({ peerAddress }) => peerAddress);
  const hops = await nextHops(namespace, addresses, BYPASS_MARK);
  return pathMtus.flatMap(({ peerAddress, mtu }) => {
    const hop = hops.get(peerAddress);
    if (!hop || hop.device === 'lo') return [];
    const via = hop.gateway === peerAddress ? [] : ['via', hop.gateway, 'onlink'];
    const way = [...via, 'dev', hop.device, 'mtu', 'lock', mtu];
    return { table: TABLES.pathMtus, destination: hostCidr(peerAddress), metric: 1, way };
  });
}

/** The rules that lead to the tables of `routes`, and to those that BIRD fills. */
function rulesFor(routes: readonly Route[], { layout: { outside }, devices }: TunnelRoutes): Rule[] {
  return ([4, 6] as const).flatMap((family) => {
    const learning = devices.filter((each) => bgpOf(each) && ipVersionOf(each.traffic) === family);
    const tables = new Set([
      ...routes.filter(({ destination }) => versionOf(destination) === family).map(({ table }) => table),
      ...learning.flatMap(({ device = 0 }) => [TABLES.devices + device, TABLES.learned]),
    ]);
    const fromGateway = (priority: number, table: number): Rule[] =>
      outside
        .filter((address) => versionOf(address) === family)
        .map((address) => ({ family, priority, table, from: hostCidr(address), match: ['iif', 'lo'] }));
    const rule = (priority: number, table: number, ...match: string[]): Rule[] =>
      tables.has(table) ? [{ family, priority, table, match }] : [];
    const divertsGateway = tables.has(TABLES.sources) || tables.has(TABLES.behindRouter);
    const unlearned: Rule = {
      family,
      priority: RULE_PRIORITIES.unlearned,
      match: FOR_A_DEVICE,
      action: ['blackhole'],
    };
    return [
      ...(divertsGateway ? fromGateway(RULE_PRIORITIES.fromGateway, MAIN_TABLE) : []),
      ...(tables.has(TABLES.pathMtus) ? fromGateway(RULE_PRIORITIES.pathMtus, TABLES.pathMtus) : []),
      ...rule(RULE_PRIORITIES.sources, TABLES.sources, 'iif', 'lo', 'fwmark', `0/${BYPASS_MARK}`),
      ...rule(RULE_PRIORITIES.behindRouter, TABLES.behindRouter),
      ...rule(RULE_PRIORITIES.learned, TABLES.learned, ...FOR_A_DEVICE),
      ...(learning.length > 0 ? [unlearned] : []),
      ...[...tables]
        .filter((table) => table > TABLES.devices)
        .flatMap((table) => {
          const mark = `${hex(DEVICE_MARK | (table - TABLES.devices))}/${hex(DEVICE_MASK)}`;
          return rule(RULE_PRIORITIES.devices, table, 'fwmark', mark);
        }),
    ];
  });
}
