import type { DesiredPort, DesiredRouting } from '../../contract/desired.js';
import { ip, type KernelRoute, listStaticRoutes } from '../../linux/ip.js';
import { canonicalCidr, contains, rangeOf, versionOf } from '../../model/addresses.js';
import { groupBy } from '../../runtime/group-by.js';
import { linkName } from './bridges.js';

/** The kernel's routes to attached subnets win over extra routes, and those over the gateway's default. */
const EXTRA_METRIC = 500;
const DEFAULT_METRIC = 1000;

interface Hop extends KernelRoute {
  readonly via: string;
  readonly port: DesiredPort;
}

export function interfaceOf(port: DesiredPort): string {
  return linkName(port.role === 'gateway' ? 'qg-' : 'qr-', port.id);
}

/** Several routes to one destination share its traffic. A route through a disabled port is left out. */
export async function setRoutes(namespace: string, { ports, routes }: DesiredRouting): Promise<void> {
  const defaults = ports.flatMap((port) =>
    port.default_gateways.map(
      (via): Hop => ({ destination: versionOf(via) === 4 ? '0.0.0.0/0' : '::/0', metric: DEFAULT_METRIC, via, port }),
    ),
  );
  const extras = routes.flatMap(({ destination, nexthop }): Hop[] => {
    const port = ports.find(({ addresses }) => addresses.some((each) => contains(rangeOf(each), rangeOf(nexthop))));
    return port ? [{ destination, metric: EXTRA_METRIC, via: nexthop, port }] : [];
  });
  const keyOf = ({ destination, metric }: KernelRoute): string => `${canonicalCidr(destination)} metric ${metric}`;
  const wanted = groupBy([...defaults, ...extras], keyOf);
  const unwanted = (await listStaticRoutes(namespace)).map(keyOf).filter((key) => !wanted.has(key));
  await ip(namespace, [
    ...unwanted.map((key) => ['route', 'delete', ...key.split(' ')]),
    ...[...wanted].map(([key, hops]) => [
      ...['route', 'replace', ...key.split(' '), 'protocol', 'static'],
      ...hops.flatMap(({ via, port }) => ['nexthop', 'via', via, 'dev', interfaceOf(port), 'onlink']),
    ]),
  ]);
}
