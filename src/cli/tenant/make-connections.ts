/**
 * Makes the connections that a router lacks, all or none.
 *
 * A connection is known by its name. Those that exist are compared before anything is made, so a second run changes
 * nothing, and a run after one that was killed makes only the rest.
 */
import type { Client, View } from '../../client/api-client.js';
import { Refused, Unreachable } from '../../client/http.js';
import {
  type ConnectionPlan,
  type LocalSubnet,
  NewConnection,
  newKey,
  subnetsOf,
} from '../../client/new-connection.js';
import { canonicalAddress, isAddress, versionOf } from '../../model/addresses.js';
import { quote } from '../../model/errors.js';
import { siteConnection, vpnService } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { printNote } from '../terminal/output.js';
import { chooseRouter } from './choose-router.js';
import { differencesOf, isSamePeer } from './differences.js';
import { flagsOf } from './flag-names.js';
import { catchInterruption } from './interruption.js';
import { WITHOUT_KEYS, withKeys } from './keys.js';
import { requesterOf } from './session.js';
import type { Settings } from './settings.js';

export interface WantedConnection {
  readonly name: string;
  readonly settings: Settings;
  /** How many gateways its service must have, if more than its own `gateway_index` needs. */
  readonly gatewayCount?: number;
}

export interface TargetFlags {
  readonly router?: string;
  readonly externalIp?: readonly string[];
}

export interface Target {
  readonly api: Client;
  readonly router: View;
  /** The router's subnets. */
  readonly attached: readonly LocalSubnet[];
  /** The `external_v4_ip` and `external_v6_ip` that the service must have. */
  readonly externalAddresses: Readonly<Record<string, string>>;
}

/** `finish` gets the ids, in the order of `wanted`. If it rejects, what was made is deleted too. */
export async function makeConnections(
  target: Target,
  wanted: readonly WantedConnection[],
  finish: (ids: string[], interrupted: AbortSignal) => Promise<void>,
  outputDir?: string,
): Promise<void> {
  const found: (string | ConnectionPlan)[] = [];
  // A peer finds a PPK by its id, which both connections of a pair have.
  const ppk = newKey();
  for (const each of wanted) found.push((await findSame(target, each)) ?? planOf(target, each, ppk));
  const making = new NewConnection(requesterOf(target.api));
  // Over the project's rate limit, undoing can take minutes. A user who kills the command must know what stays.
  const noteOutstanding = (start: string): void => {
    if (making.outstanding.length > 0) printNote(`${start}: ${making.outstanding.join(', ')}`);
  };
  const interrupted = catchInterruption(() => noteOutstanding('Stopped without undoing these'));
  if (found.every((each) => typeof each === 'string')) return finish(found, interrupted);

  const make = async (plan: ConnectionPlan): Promise<string> => {
    const id = await making.make(plan);
    if ((await connectionsNamed(target, plan.name)).length === 1) return id;
    throw new SetupError('Another connection with this name was made at the same time. Run this again.');
  };
  try {
    const ids: string[] = [];
    for (const each of found) ids.push(typeof each === 'string' ? each : await make(each));
    await finish(ids, interrupted);
  } catch (error) {
    if (error instanceof Refused && error.status === 429)
      noteOutstanding('The project is still over its limit, so it may take a minute to undo each of these');
    const left = await making.undo();
    if (left.length > 0) printNote(`Could not delete these again: ${left.join(', ')}`);
    else if (error instanceof Unreachable)
      printNote('All was undone, but for anything that the unanswered request made.');
    else printNote(`All was undone${outputDir ? `, so any settings in ${outputDir} are void` : ''}.`);
    throw error;
  }
}

interface Existing {
  readonly connection: View;
  readonly service: View;
}

async function connectionsNamed({ api, router }: Target, name: string): Promise<Existing[]> {
  const services = await api.list(vpnService, `router_id=${router.id}`);
  const named =
    services.length > 0 ? await api.list(siteConnection, `name=${encodeURIComponent(name)}&${WITHOUT_KEYS}`) : [];
  return named.flatMap((connection) => {
    const service = services.find(({ id }) => id === connection.vpnservice_id);
    return service && connection.name === name ? { connection, service } : [];
  });
}

/** Gives the id. Only what a flag names is compared, so what `set` has changed since is no obstacle. */
async function findSame(target: Target, { name, settings }: WantedConnection): Promise<string | undefined> {
  const sameName = await connectionsNamed(target, name);
  const existing =
    sameName.find(({ connection }) => isSamePeer(connection.peer_address, settings.fields.peer_address)) ?? sameName[0];
  if (!existing) return undefined;
  const { service } = existing;
  const connection = await withKeys(target.api, existing.connection, Object.keys(settings.fields));
  const differing = [
    ...(await differencesOf(target.api, connection, settings)).names,
    ...Object.entries(target.externalAddresses).flatMap(([field, address]) =>
      service[field] === address ? [] : field,
    ),
  ];
  const exists = `Connection ${connection.id} has the name ${quote(name)} already`;
  if (differing.length > 0) {
    throw new SetupError(
      `${exists}, but differs in ${flagsOf(differing)}. Nothing was changed. Change it with culvert set, or give another name.`,
    );
  }
  printNote(`${exists}, and these settings, so nothing is made for it.`);
  return connection.id;
}

export function localSubnetsOf({ attached }: Target, { subnetIds, peerCidrs }: Settings): LocalSubnet[] {
  return attached.filter(
    ({ id, cidr }) => subnetIds?.includes(id) ?? versionOf(cidr) === versionOf(peerCidrs?.[0] ?? ''),
  );
}

function planOf(target: Target, { name, settings, gatewayCount }: WantedConnection, ppk: string): ConnectionPlan {
  const { id, project_id } = target.router;
  const { fields, certificate, ikepolicy, ipsecpolicy, subnetIds, peerCidrs = [] } = settings;
  const subnets = localSubnetsOf(target, settings);
  if (subnets.length === 0) throw new SetupError(`Router ${id} has no IPv${versionOf(peerCidrs[0] ?? '')} subnet.`);
  // An admin sees the routers of every project.
  printNote(
    `Connecting ${subnets.map(({ cidr }) => cidr).join(', ')} of router ${id}, in project ${project_id}, to ${fields.peer_address}.`,
  );
  return {
    name,
    router: { id, project_id: String(project_id) },
    externalAddresses: target.externalAddresses,
    gatewayCount: gatewayCount ?? Number(fields.gateway_index ?? 0) + 1,
    subnetIds: subnetIds ?? subnets.map((each) => each.id),
    peerAddress: String(fields.peer_address),
    peerCidrs,
    psk: typeof fields.psk === 'string' ? fields.psk : certificate || fields.certificate_id ? undefined : newKey(),
    certificate,
    ikepolicy,
    ipsecpolicy,
    settings: { ...(fields.ppk_id ? { ppk } : {}), ...fields },
  };
}

export async function targetOf(api: Client, flags: TargetFlags): Promise<Target> {
  const externalAddresses = externalAddressesOf(flags.externalIp ?? []);
  const router = await chooseRouter(api, flags.router);
  return { api, router, externalAddresses, attached: await subnetsOf(requesterOf(api), router.id) };
}

function externalAddressesOf(asked: readonly string[]): Record<string, string> {
  const faulty = asked.find((each) => !isAddress(each));
  if (faulty !== undefined) throw new SetupError(`--external-ip: ${quote(faulty)} is not an IP address.`);
  const fields = Object.fromEntries(asked.map((each) => [`external_v${versionOf(each)}_ip`, canonicalAddress(each)]));
  if (Object.keys(fields).length < asked.length)
    throw new SetupError('--external-ip: give one address of each family.');
  return fields;
}
