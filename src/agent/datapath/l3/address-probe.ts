/**
 * Asks a network whether another host runs a router. The kernel sends the ARP requests and neighbour solicitations,
 * from a link that has a MAC of its own and none of the router's addresses, so no switch or neighbour learns anything
 * that would divert traffic from that host.
 */
import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import type { PortSpec } from '../../../contract/routing-spec.js';
import { ip } from '../../../linux/ip.js';
import { run } from '../../../linux/run.js';
import { bareAddress } from '../links.js';
import { interfaceOf } from './namespace.js';

const neighbours = z.array(z.object({ dst: z.string(), dev: z.string(), lladdr: z.string().optional() }));

/** Unicast, and locally administered. */
export function probeMac(): string {
  return `06${randomBytes(5).toString('hex').replace(/../g, ':$&')}`;
}

/**
 * Returns an address that was answered since the last call, and probes again. Only the router's own MAC counts: a proxy
 * ARP, or a machine with a wrong address, must not keep a router down. `lo` must be up, or the kernel sends no ARP.
 */
export async function probe(namespace: string, ports: readonly PortSpec[]): Promise<string | undefined> {
  const requests = ports.flatMap((port) => [
    `neigh flush dev ${interfaceOf(port)}`,
    ...port.addresses.map((each) => `neigh replace ${bareAddress(each)} dev ${interfaceOf(port)} use`),
  ]);
  const input = `${['neigh show', ...requests].join('\n')}\n`;
  const output = await run('ip', ['-json', '-batch', '-'], { namespace, input });
  const isRouter = ({ dst, dev, lladdr }: z.output<typeof neighbours>[number]): boolean =>
    ports.some(
      (port) =>
        dev === interfaceOf(port) && lladdr === port.mac_address && port.addresses.map(bareAddress).includes(dst),
    );
  return neighbours.parse(JSON.parse(output)).find(isRouter)?.dst;
}

/** Setting a link's MAC makes the kernel announce its addresses, also if the MAC stays the same. */
export function announce(namespace: string, ports: readonly PortSpec[]): Promise<void> {
  return ip(
    namespace,
    ports.map((port) => ['link', 'set', interfaceOf(port), 'address', port.mac_address]),
  );
}
