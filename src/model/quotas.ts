/** How many of each resource a project may have. */

/** Neutron counts a resource under its singular. */
export const QUOTA_NAMES = [
  'network',
  'subnet',
  'port',
  'router',
  'ikepolicy',
  'ipsecpolicy',
  'endpoint_group',
  'vpnservice',
  'ipsec_site_connection',
] as const;
export type QuotaName = (typeof QUOTA_NAMES)[number];

export const UNLIMITED = -1;

export type Quotas = Readonly<Partial<Record<QuotaName, number>>>;
