/** One routing table of a namespace, and the rules that lead to it. */
import { z } from 'zod';
import { CommandError, run } from './run.js';

export type Family = 4 | 6;

const route = z.object({
  dst: z.string(),
  table: z.string().optional(),
  protocol: z.string().optional(),
  metric: z.number().default(0),
  gateway: z.string().optional(),
  dev: z.string().optional(),
});

const rule = z.object({ priority: z.number(), table: z.string().optional() });

export interface TableRoute {
  /** Always a CIDR. */
  readonly destination: string;
  readonly metric: number;
  /** Set if it has the protocol that `ip route add` gives by default. */
  readonly addedWithIp: boolean;
}

export interface RoutingTable {
  readonly family: Family;
  readonly routes: readonly TableRoute[];
  readonly rulePriorities: readonly number[];
}

/** Returns the table for each address family that the kernel has. */
export async function readRoutingTables(namespace: string, table: number): Promise<RoutingTable[]> {
  const read = async (family: Family): Promise<RoutingTable> => {
    const input = 'route show table all\nrule show\n';
    const output = await run('ip', [`-${family}`, '-Numeric', '-json', '-batch', '-'], { namespace, input });
    const [routes, rules] = z
      .tuple([z.array(route), z.array(rule)])
      .parse(JSON.parse(`[${output.trim().split('\n')}]`));
    const [everything, hostPrefix] = family === 4 ? ['0.0.0.0/0', 32] : ['::/0', 128];
    return {
      family,
      routes: routes
        .filter((each) => each.table === `${table}`)
        .map(({ dst, metric, protocol }) => ({
          destination: dst === 'default' ? everything : dst.includes('/') ? dst : `${dst}/${hostPrefix}`,
          metric,
          addedWithIp: protocol === undefined,
        })),
      rulePriorities: rules.filter((each) => each.table === `${table}`).map(({ priority }) => priority),
    };
  };
  const unlessAbsent = (error: unknown): [] => {
    if (error instanceof CommandError && /not supported/.test(error.message)) return [];
    throw error;
  };
  return (await Promise.all([read(4), read(6).catch(unlessAbsent)])).flat();
}

/** Where a packet with this firewall mark goes next. Undefined if it has no route. */
export async function nextHop(
  namespace: string,
  address: string,
  mark: string,
): Promise<{ readonly device: string; readonly gateway: string } | undefined> {
  const output = await run('ip', ['-json', 'route', 'get', address, 'mark', mark], { namespace }).catch((error) => {
    if (error instanceof CommandError && !error.timedOut) return '[]';
    throw error;
  });
  const [found] = z.array(route).parse(JSON.parse(output));
  return found?.dev ? { device: found.dev, gateway: found.gateway ?? address } : undefined;
}
