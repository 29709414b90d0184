/**
 * Addresses that the namespace holds only so that it has one in a tunnel's local CIDR.
 *
 * User-space ESP installs no SA without such an address, and with either kind of ESP the router's ICMP errors can enter
 * a tunnel only from one. It is the first address of the CIDR, and may be some machine's. So routing rules pass over
 * the table of local addresses for it, and its traffic is forwarded as if the namespace did not have it.
 */
import { hasExtraCidrs, selectorsOf } from '../../contract/tunnel-spec.js';
import { deleteLinks, ip, listLinks } from '../../linux/ip.js';
import type { EspBackend } from '../../linux/kernel.js';
import { type Rule, setPolicyRouting } from '../../linux/policy-routing.js';
import { canonicalAddress, contains, hostCidr, type Range, rangeOf, versionOf } from '../../model/addresses.js';
import { localView } from '../../model/nat.js';
import { addressesOf, bareAddress } from '../datapath/links.js';
import type { ActiveSa, Tunnel } from './engine.js';
import { PROTOCOLS, RULE_PRIORITIES } from './routing-plan.js';

/** A veth pair that stays down, since not every kernel has dummy links. */
export const SOURCE_ADDRESS_LINK = 'culvert-addr';
const LOCAL_TABLE = 255;

/** The local CIDRs in which the namespace needs an address, and may have none from the router's own subnets. */
export function cidrsNeedingAddress(tunnels: readonly Tunnel[], esp: EspBackend): string[] {
  const cidrs = tunnels.flatMap(({ connection }) => {
    if (connection.device === undefined && !hasExtraCidrs(connection)) return [];
    const { traffic } = connection;
    const [subnet = []] = localView(traffic).local_cidrs;
    return [subnet, ...(esp === 'userspace' ? selectorsOf(connection).local_cidrs : [])].flat();
  });
  return [...new Set(cidrs)].filter((cidr) => !cidr.endsWith('/0')).sort();
}

/** Of `cidrs`, those whose source address an SA may use. The kernel would delete that SA's route along with the address. */
export function cidrsInUse(cidrs: readonly string[], activeSas: readonly ActiveSa[]): string[] {
  return cidrs.filter((cidr) => {
    const address = rangeOf(canonicalAddress(cidr));
    return activeSas.some(({ local }) => local.some((range) => range.first > 0n && contains(range, address)));
  });
}

/** Leaves the namespace with a source address for each of the CIDRs that it has no other address in. */
export async function setSourceAddresses(namespace: string, cidrs: readonly string[]): Promise<void> {
  const links = await listLinks(namespace);
  const link = links.find(({ name }) => name === SOURCE_ADDRESS_LINK);
  const real = links.flatMap((each) => (each === link ? [] : each.addresses.map(bareAddress))).map(rangeOf);
  const lacks = (range: Range): boolean => !real.some((address) => contains(range, address));
  const wanted = [...new Set(cidrs.filter((cidr) => lacks(rangeOf(cidr))).map(hostCidr))];
  const present = addressesOf(link);

  // An address is never there without its rule.
  const surplus = present.filter((address) => !wanted.includes(address));
  if (wanted.length === 0) await deleteLinks(namespace, link ? [link] : []);
  else
    await ip(
      namespace,
      surplus.map((address) => ['address', 'delete', address, 'dev', SOURCE_ADDRESS_LINK]),
    );
  await setHiding(namespace, wanted);
  if (wanted.length === 0) return;
  await ip(namespace, [
    ...(link ? [] : [['link', 'add', SOURCE_ADDRESS_LINK, 'type', 'veth', 'peer', 'name', `${SOURCE_ADDRESS_LINK}2`]]),
    ...wanted
      .filter((address) => !present.includes(address))
      .map((address) => [
        'address',
        'add',
        address,
        'dev',
        SOURCE_ADDRESS_LINK,
        ...(versionOf(address) === 6 ? ['nodad'] : []),
      ]),
  ]);
}

/**
 * Keeps the addresses from counting as local. No rule can precede the kernel's rule for the local table, so that rule
 * is moved to a later priority.
 */
function setHiding(namespace: string, addresses: readonly string[]): Promise<void> {
  const { sourceAddresses, local, afterLocal } = RULE_PRIORITIES;
  const rules = ([4, 6] as const).flatMap((family): Rule[] => {
    const hidden = addresses.filter((address) => versionOf(address) === family);
    if (hidden.length === 0) return [];
    return [
      { family, priority: afterLocal, action: ['nop'] },
      { family, priority: local, table: LOCAL_TABLE },
      ...hidden.map((to): Rule => ({ family, priority: sourceAddresses, to, action: ['goto', afterLocal] })),
    ];
  });
  return setPolicyRouting(namespace, PROTOCOLS.sourceAddresses, { rules, routes: [], movesLocalRule: true });
}
