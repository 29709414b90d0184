/** Reads the ports of bridges, with their spanning tree state. */
import { z } from 'zod';
import { type Namespace, run } from '../../../linux/run.js';

const link = z.object({
  ifname: z.string(),
  master: z.string().optional(),
  linkinfo: z
    .object({
      info_kind: z.string().optional(),
      info_slave_data: z.object({ state: z.string().optional() }).optional(),
    })
    .optional(),
});

export interface BridgePort {
  readonly name: string;
  readonly bridge: string;
  /** Such as `veth` or `bond`; a network card has none. */
  readonly kind: string | undefined;
  /** As in the spanning tree protocol. A port without carrier, or of a bridge that is down, is `disabled`. */
  readonly state: string | undefined;
}

/** Whether it is named like the outer end of a router's veth, or of the trunk to a VLAN's routers. */
export function isRouterPort(name: string): boolean {
  return /^ta[phv][\da-f]{8}-/.test(name);
}

/** Lists all bridge ports, or the named ones, which must exist. */
export async function listBridgePorts(names?: readonly string[], namespace?: Namespace): Promise<BridgePort[]> {
  const input = (names?.map((name) => `link show dev ${name}\n`) ?? ['link show type bridge_slave\n']).join('');
  const output = await run('ip', ['-json', '-details', '-batch', '-'], { namespace, input });
  const lists = output.split('\n').filter(Boolean);
  return lists
    .flatMap((list) => z.array(link.partial()).parse(JSON.parse(list)))
    .flatMap(({ ifname: name, master: bridge, linkinfo }) =>
      name && bridge ? { name, bridge, kind: linkinfo?.info_kind, state: linkinfo?.info_slave_data?.state } : [],
    );
}
