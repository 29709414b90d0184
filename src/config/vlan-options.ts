import { MAX_VLAN, MIN_VLAN, type VlanRange } from '../model/network.js';
import { type Get, option } from './option.js';
import { listOf, type Read } from './values.js';

const vlanRange: Read<VlanRange> = (text) => {
  const [, physnet, from = MIN_VLAN, to = MAX_VLAN] = /^([^:\s]+)(?:\s*:\s*(\d+)\s*:\s*(\d+))?$/.exec(text) ?? [];
  const [first, last] = [Number(from), Number(to)];
  if (physnet && MIN_VLAN <= first && first <= last && last <= MAX_VLAN) return { physnet, first, last };
  throw new Error(`expected PHYSNET:FIRST:LAST, such as lan:100:199, with ids from ${MIN_VLAN} to ${MAX_VLAN}`);
};

export function vlanOptions(get: Get) {
  return {
    vlanRanges: get(
      option(
        'ml2_type_vlan',
        'network_vlan_ranges',
        listOf(vlanRange),
        '',
        '`PHYSNET:FIRST:LAST,...`: the ids for [VLAN networks](vlans.md) that are created without one. `PHYSNET` alone means 1 to 4094.',
      ),
    ),
  } as const;
}
