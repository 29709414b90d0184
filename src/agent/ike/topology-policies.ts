/** The kernel's IPsec policies that NAT and a local CIDR of ::/0 need, besides the daemon's own. Pure. */
import type { KernelPolicy } from '../../linux/xfrm.js';
import { EVERYTHING } from '../../model/addresses.js';
import type { EngineName } from '../../model/engines.js';
import { CLEAR_MARK } from '../firewall/marks.js';
import { ipVersionOf, translates } from '../firewall/reach.js';
import type { Tunnel } from './engine.js';
import { selector } from './pass-policies.js';
import { interfaceIdOf } from './xfrm-interfaces.js';

/** Before the daemon's policies, and apart from the pass policies. */
const PRIORITY = 2;

/** The mark only keeps these apart from a policy of the daemon's with the same addresses. */
const NOT_CLEAR = `0/${CLEAR_MARK}`;

const NEIGHBOUR_DISCOVERY = [135, 136].map((type) => `src ::/0 dst ::/0 proto ipv6-icmp type ${type} dir out`);

/** By selector, the rest of each policy, both as `ip xfrm policy` takes them. */
export function topologyPolicies(engine: EngineName, tunnels: readonly Tunnel[]): Map<string, string> {
  // The kernel compares a decrypted packet with the policies after NAT, when those of the daemon no longer fit it. These
  // accept whatever an SA of the device has decrypted, as the firewall has checked its addresses.
  const translated = tunnels.flatMap(({ connection: { device, traffic, child } }) => {
    if (device === undefined || !translates(traffic)) return [];
    const all = EVERYTHING[ipVersionOf(traffic)];
    const rest = `priority ${PRIORITY} tmpl proto ${child.protocol} mode tunnel`;
    const id = interfaceIdOf(engine, device);
    return ['in', 'fwd'].map((way) => [`${selector(all, all, way, NOT_CLEAR)} if_id ${id}`, rest] as const);
  });
  // ::/0 has the gateway's own address, whose answers to its neighbours a wide peer CIDR would then capture.
  const hasGateway = tunnels.some(({ connection }) => connection.traffic.local_cidrs.includes(EVERYTHING[6]));
  const passed = hasGateway ? NEIGHBOUR_DISCOVERY.map((each) => [each, `priority ${PRIORITY}`] as const) : [];
  return new Map([...translated, ...passed]);
}

/** The selectors of those that the kernel has. */
export function topologyPoliciesAmong(policies: readonly KernelPolicy[]): string[] {
  return policies
    .filter(({ priority }) => priority === PRIORITY)
    .flatMap(({ source, destination, direction, device }) =>
      device ? `${selector(source, destination, direction, NOT_CLEAR)} if_id ${device}` : NEIGHBOUR_DISCOVERY,
    );
}
