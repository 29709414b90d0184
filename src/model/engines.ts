/** The IKE engines, and what each can do on a host. */
import { z } from 'zod';
import { isAead, type Proposal } from './algorithms.js';
import type { ikeFields, ipsecFields } from './vpn.js';

export const ENGINES = ['strongswan', 'libreswan'] as const;
export type EngineName = (typeof ENGINES)[number];

/** A service asks for an engine by its flavor. */
export const FLAVOR_IDS: Readonly<Record<EngineName, string>> = {
  strongswan: '6c0b1d52-53a4-4f0e-9d4b-5f7a2f1e0001',
  libreswan: '6c0b1d52-53a4-4f0e-9d4b-5f7a2f1e0002',
};

export function engineOfFlavor(flavorId: string | null | undefined): EngineName | null {
  return ENGINES.find((name) => FLAVOR_IDS[name] === flavorId) ?? null;
}

const values = z.array(z.string());
const ofVersion = z.object({
  ikepolicy: values,
  ipsecpolicy: values,
  /** Groups that an IPsec policy can have only if its IKE policy has the same. */
  pfs_apart: values,
});

/** For each IKE version, the values of each policy that cannot be used. The version itself may be among them. */
export const lacks = z.object({ v1: ofVersion, v2: ofVersion });
export type Unsupported = z.output<typeof lacks>;

/** An engine that a host has, and what it cannot do there. */
export const engineCapabilities = z.object({ name: z.enum(ENGINES), version: z.string(), lacks });
export type Capabilities = z.output<typeof engineCapabilities>;

type Policy = Proposal & { readonly lifetime_value: number };
type ValuesOf<Fields extends z.ZodRawShape> = z.output<z.ZodObject<Fields>>;

/** The settings of a connection's two policies. */
export interface Policies {
  readonly ikepolicy: Policy & ValuesOf<typeof ikeFields>;
  readonly ipsecpolicy: Policy & ValuesOf<typeof ipsecFields>;
}

export function hasIkeVersion({ lacks }: Pick<Capabilities, 'lacks'>, version: keyof Unsupported): boolean {
  return !lacks[version].ikepolicy.includes(version);
}

/** A router's engine on a host: the one that its services ask for, or else the host's first. */
export function chooseEngine<Engine extends { readonly name: string }>(
  engines: readonly Engine[],
  wanted: string | null,
): Engine | undefined {
  return engines.find(({ name }) => name === (wanted ?? name));
}

/** Names the first setting that the engine cannot run. Values that would have no effect are ignored. */
export function firstUnsupported(
  { lacks }: Pick<Capabilities, 'lacks'>,
  { ikepolicy, ipsecpolicy }: Policies,
): string | undefined {
  const unsupported = lacks[ikepolicy.ike_version];
  if (!hasIkeVersion({ lacks }, ikepolicy.ike_version)) return `ike_version ${ikepolicy.ike_version}`;
  const ah = ipsecpolicy.transform_protocol === 'ah';
  const inIpsec = (
    [
      'transform_protocol',
      'encapsulation_mode',
      ...(ah ? [] : (['encryption_algorithm'] as const)),
      ...(ah || !isAead(ipsecpolicy.encryption_algorithm) ? (['auth_algorithm'] as const) : []),
      'pfs',
    ] as const
  ).find((field) => unsupported.ipsecpolicy.includes(ipsecpolicy[field]));
  if (inIpsec) return `${inIpsec} ${ipsecpolicy[inIpsec]} in an IPsec policy`;
  const inIke = (['encryption_algorithm', 'auth_algorithm', 'pfs'] as const).find((field) =>
    unsupported.ikepolicy.includes(ikepolicy[field]),
  );
  if (inIke) return `${inIke} ${ikepolicy[inIke]} in an IKE policy`;
  const apart = ipsecpolicy.pfs !== ikepolicy.pfs && unsupported.pfs_apart.includes(ipsecpolicy.pfs);
  return apart ? `pfs ${ipsecpolicy.pfs} in an IPsec policy beside ${ikepolicy.pfs} in the IKE policy` : undefined;
}
