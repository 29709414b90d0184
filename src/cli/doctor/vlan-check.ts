import type { Config } from '../../config/options.js';
import { kernelHasVlans } from '../../linux/kernel.js';
import { type Finding, finding } from '../wiring/host-checks.js';

/** Only a warning, as flat networks work without. Under `ovn` no bridge is mapped here, and Open vSwitch adds the tags. */
export async function checkVlans({ bridgeMappings }: Config): Promise<Finding[]> {
  if (bridgeMappings.size === 0) return [];
  return [
    finding(
      await kernelHasVlans(),
      'The kernel has 802.1Q, for VLAN networks.',
      'The kernel lacks 802.1Q (VLAN devices, or VLAN filtering in bridges), so this host gets no router that is on a VLAN network. To use those, run "sudo modprobe 8021q" and restart Culvert.',
      'warn',
    ),
  ];
}
