/** `culvert address`. AWS, Azure and Google ask for the gateway's address first, before there can be a connection. */
import type { Client, View } from '../../client/api-client.js';
import { vpnService } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { print, printJson, printNote } from '../terminal/output.js';
import { chooseRouter } from './choose-router.js';
import { namingFlags } from './flag-names.js';
import { gatewayAddressesOf } from './gateways.js';
import { type SessionFlags, withApi } from './session.js';

/** It differs from `PART_DESCRIPTION`, so that `disconnect` keeps the service and the address that peers know. */
const DESCRIPTION = "Holds the gateway's address. Made by culvert address.";

export interface AddressFlags extends SessionFlags {
  readonly router?: string;
  readonly ipv6?: boolean;
  readonly redundant?: boolean;
  readonly json?: boolean;
}

export function showAddress(flags: AddressFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const router = await chooseRouter(api, flags.router);
    const service = await namingFlags(() => holderOf(api, router, flags));
    const gateways = gatewayAddressesOf(service).slice(0, flags.redundant ? 2 : 1);
    const addresses = gateways.map((each) => (flags.ipv6 ? undefined : each.external_v4_ip) ?? each.external_v6_ip);
    if (!addresses[0]) throw new SetupError('The gateway has no IPv6 address.');
    if (!addresses.every(Boolean)) throw new SetupError('The second gateway has no address yet. Run this again.');
    const { id: vpnservice_id, external_v4_ip, external_v6_ip } = service;
    const both = flags.redundant && { gateways };
    if (flags.json) printJson({ router_id: router.id, vpnservice_id, external_v4_ip, external_v6_ip, ...both });
    else print(addresses.join('\n'));
    return 0;
  });
}

/** The service that holds the addresses. It is made, or given its second gateway, if need be. */
async function holderOf(api: Client, router: View, { redundant }: AddressFlags): Promise<View> {
  const hasAddress = (service: View): boolean => Boolean(service.external_v4_ip ?? service.external_v6_ip);
  const services = (await api.list(vpnService, `router_id=${router.id}`)).filter(hasAddress);
  const found = services.find(({ gateway_count }) => !redundant || gateway_count === 2);
  if (found) return found;
  const [single] = services;
  if (single) {
    const raised = await api.update(vpnService, single.id, { gateway_count: 2 });
    printNote(`Gave the VPN service ${single.id} a second gateway.`);
    return raised;
  }
  const owner = { router_id: router.id, project_id: router.project_id };
  const made = await api.create(vpnService, {
    ...owner,
    name: 'gateway',
    description: DESCRIPTION,
    ...(redundant && { gateway_count: 2 }),
  });
  if (!hasAddress(made)) {
    await api.remove(vpnService, made.id);
    throw new SetupError('The gateway gets no address, as no host is available to run it; tell the operator.');
  }
  printNote(`Made the VPN service ${made.id}, which holds the address.`);
  return made;
}
