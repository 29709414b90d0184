/** Finds the connections that could not be made again under Neutron's own VPNaaS. */
import { requiredFeatures } from '../../contract/features.js';
import { type Finding, keyOf } from './items.js';
import type { TargetState } from './target.js';

const TEXT =
  "Neutron's VPNaaS lacks these settings. Before going back to it, take them off the connection or delete it. Under a stock agent it is unsupported_on_host.";

export function beyondNeutron({ items }: TargetState): Finding[] {
  return [...items.values()].flatMap((item) => {
    if (item.kind !== 'ipsec_site_connections') return [];
    const ike = items.get(keyOf({ kind: 'ikepolicies', id: item.fields.ikepolicy_id }));
    const ipsec = items.get(keyOf({ kind: 'ipsecpolicies', id: item.fields.ipsecpolicy_id }));
    const features = requiredFeatures(item.fields, ike?.fields ?? {}, ipsec?.fields ?? {});
    return features.length > 0 ? [{ about: item, text: TEXT, detail: features.join(', ') }] : [];
  });
}
