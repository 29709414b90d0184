import type { Client, View } from '../../client/api-client.js';
import { Unreachable } from '../../client/http.js';
import {
  type ConnectionPlan,
  type LocalSubnet,
  NewConnection,
  newKey,
  subnetsOf,
} from '../../client/new-connection.js';
import type { Requester } from '../../client/parts.js';
import { canonicalAddress, isAddress, versionOf } from '../../model/addresses.js';
import { ANY_ADDRESS } from '../../model/connection-rules.js';
import { quote } from '../../model/errors.js';
import { router } from '../../model/network.js';
import type { Reason } from '../../model/status.js';
import { siteConnection, vpnService } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { printJson, printNote } from '../terminal/output.js';
import { differencesOf, isSamePeer } from './differences.js';
import { fetchPeerConfig, outputPeerConfig, type PeerConfigFlags } from './peer-config.js';
import { catchInterruption, FIRST_RESULT_MS, type Progress, waitForProgress, warningsOf } from './progress.js';
import { findOne, unlessMissing, withApi } from './session.js';
import type { SettingFlags } from './setting-options.js';
import { type Settings, settingsOf } from './settings.js';

/** The reasons that setting up the peer can fix. */
const FIXED_AT_PEER: ReadonlySet<unknown> = new Set<Reason>([
  'waiting_for_peer',
  'peer_unreachable',
  'authentication_failed',
  'identity_mismatch',
  'proposal_mismatch',
  'selector_mismatch',
  'shadowed',
]);
/** The reasons that a change to the router can fix. The connection is kept, and the warnings say what to do. */
const FIXED_AT_ROUTER: ReadonlySet<unknown> = new Set<Reason>(['address_conflict', 'not_routed']);
/** The reasons that waiting will not fix. */
const PERMANENT: ReadonlySet<unknown> = new Set(['unsupported_on_host', 'admin_disabled', ...FIXED_AT_ROUTER]);

export interface ConnectFlags extends PeerConfigFlags, SettingFlags {
  readonly router?: string;
  readonly peer: string;
  readonly externalIp?: readonly string[];
  readonly wait?: number;
}

export async function connectSite(name: string, flags: ConnectFlags): Promise<number> {
  if (flags.json && flags.wait !== undefined && !flags.pskFile && !flags.outputDir) {
    throw new SetupError('With --json the new key would come only after --wait. Give --output-dir or --psk-file too.');
  }
  if (flags.peer === ANY_ADDRESS && !flags.peerId)
    throw new SetupError(`With --peer ${ANY_ADDRESS} the peer is known only by its identity; give --peer-id.`);
  if (flags.disable && flags.wait !== undefined) throw new SetupError('With --disable there is nothing to --wait for.');
  const externalAddresses = externalAddressesOf(flags.externalIp ?? []);
  return withApi(flags, async (api) => {
    const request: Requester = (...args) => api.request(...args);
    const chosen = await chooseRouter(api, flags.router);
    const attached = await subnetsOf(request, chosen.id);
    const settings = await settingsOf(api, flags, attached);
    const namesakes = (): Promise<Existing[]> => findExisting(api, chosen.id, name, flags.peer);
    const [existing] = await namesakes();
    if (existing) {
      await checkSame(api, existing, settings, externalAddresses);
      printNote(`Connection ${existing.connection.id} has this name and peer already, so nothing is made.`);
      return report(api, existing.connection.id, flags, catchInterruption());
    }

    const plan = { name, externalAddresses, ...planOf(chosen, attached, settings, flags) };
    const interrupted = catchInterruption();
    const making = new NewConnection(request);
    try {
      const id = await making.make(plan);
      if ((await namesakes()).length > 1)
        throw new SetupError('Another connection with this name and peer was made at the same time. Run this again.');
      return await report(api, id, flags, interrupted);
    } catch (error) {
      const left = await making.undo();
      if (left.length > 0) printNote(`Could not delete these again: ${left.join(', ')}`);
      else if (error instanceof Unreachable)
        printNote('All was undone, but for anything that the unanswered request made.');
      else printNote(`All was undone${flags.outputDir ? `, so any settings in ${flags.outputDir} are void` : ''}.`);
      throw error;
    }
  });
}

interface Existing {
  readonly connection: View;
  readonly service: View;
}

async function findExisting(api: Client, routerId: string, name: string, peer: string): Promise<Existing[]> {
  const services = await api.list(vpnService, `router_id=${routerId}`);
  const named = services.length > 0 ? await api.list(siteConnection, `name=${encodeURIComponent(name)}`) : [];
  return named.flatMap((connection) => {
    const service = services.find(({ id }) => id === connection.vpnservice_id);
    const same = connection.name === name && isSamePeer(connection.peer_address, peer);
    return service && same ? { connection, service } : [];
  });
}

/** Only what a flag names is compared, so what `set` has changed since is no obstacle. */
async function checkSame(
  api: Client,
  { connection, service }: Existing,
  settings: Settings,
  addresses: Readonly<Record<string, string>>,
): Promise<void> {
  const differing = [
    ...(await differencesOf(api, connection, settings)).names,
    ...Object.keys(addresses).filter((field) => service[field] !== addresses[field]),
  ];
  if (differing.length === 0) return;
  throw new SetupError(
    `Connection ${connection.id} has this name and peer already, but differs in ${differing.join(', ')}. Nothing was changed. Change it with culvert set, or give another name.`,
  );
}

/** Puts out the peer's settings and the connection's state. Rejects if the connection does not come far enough. */
async function report(api: Client, id: string, flags: ConnectFlags, interrupted: AbortSignal): Promise<number> {
  const config = (await unlessMissing(fetchPeerConfig(api, id, flags.format))) ?? null;
  if (!config)
    printNote(`The server gives no settings for the peer. For the key: openstack vpn ipsec site connection show ${id}`);
  // The peer can be set up only with these, so they come before a wait that depends on it.
  if (config && flags.wait !== undefined) await outputPeerConfig(config, flags);
  const found = await waitForResult(api, id, flags, interrupted);
  if (config && flags.wait === undefined) await outputPeerConfig(config, flags);
  const { status, status_reason, status_detail, warnings } = found;
  if (flags.json) printJson({ id, status, status_reason, status_detail, warnings, peer_config: config });
  for (const line of warningsOf(found)) printNote(line);
  printNote(`Connection ${id} is ${outcomeOf(id, found)}`);
  return 0;
}

function outcomeOf(id: string, { status, status_reason: reason, source }: Progress): string {
  if (source === 'stock_server' || !reason) return `${status}.`;
  if (reason === 'admin_disabled') return `made, and disabled. To start it: culvert set ${id} --enable`;
  const first = FIXED_AT_ROUTER.has(reason) ? 'See to the warning above' : 'Set the peer up with these settings';
  return `made, but not up (${reason}). ${first}, and follow it with: culvert explain ${id}`;
}

/** Without `--wait`, a connection that only needs its peer to be set up counts as a success. */
async function waitForResult(
  api: Client,
  id: string,
  { wait, disable }: ConnectFlags,
  interrupted: AbortSignal,
): Promise<Progress> {
  const succeeded = ({ blocking, source }: Progress): boolean => {
    if (!blocking || disable) return true;
    const fixable = [FIXED_AT_PEER, FIXED_AT_ROUTER].some((set) => set.has(blocking.reason));
    return wait === undefined && (fixable || source === 'stock_server');
  };
  const isFinal = (now: Progress): boolean => succeeded(now) || PERMANENT.has(now.blocking?.reason);
  const found = await waitForProgress(
    api,
    id,
    isFinal,
    wait === undefined ? FIRST_RESULT_MS : 1000 * wait,
    interrupted,
  );
  if (interrupted.aborted) throw new SetupError('Interrupted.');
  // A stock agent gives no reasons, so the peer may well be all that is missing.
  if (succeeded(found) || (!isFinal(found) && wait === undefined && found.source === 'stock_agent')) return found;
  for (const line of warningsOf(found)) printNote(line);
  throw new SetupError(`The connection did not come up. ${found.blocking?.reason}: ${found.blocking?.advice}`);
}

function planOf(
  { id, project_id }: View,
  attached: readonly LocalSubnet[],
  { fields, ikepolicy, ipsecpolicy, subnetIds, peerCidrs = [] }: Settings,
  flags: ConnectFlags,
): Omit<ConnectionPlan, 'name'> {
  const version = versionOf(peerCidrs[0] ?? '');
  const subnets = attached.filter((each) => subnetIds?.includes(each.id) ?? versionOf(each.cidr) === version);
  if (subnets.length === 0) throw new SetupError(`Router ${id} has no IPv${version} subnet.`);
  // An admin sees the routers of every project.
  printNote(`Connecting ${subnets.map(({ cidr }) => cidr).join(', ')} of router ${id}, in project ${project_id}.`);
  if (flags.preset === 'aws' && (subnets.length > 1 || peerCidrs.length > 1 || flags.extraLocalCidr))
    printNote('Warning: AWS keeps one child SA for a tunnel, so give one local and one peer CIDR.');
  return {
    router: { id, project_id: String(project_id) },
    subnetIds: subnetIds ?? subnets.map((each) => each.id),
    peerAddress: flags.peer,
    peerCidrs,
    psk: typeof fields.psk === 'string' ? fields.psk : newKey(),
    ikepolicy,
    ipsecpolicy,
    settings: fields,
  };
}

function externalAddressesOf(asked: readonly string[]): Record<string, string> {
  const faulty = asked.find((each) => !isAddress(each));
  if (faulty !== undefined) throw new SetupError(`--external-ip: ${quote(faulty)} is not an IP address.`);
  const fields = Object.fromEntries(asked.map((each) => [`external_v${versionOf(each)}_ip`, canonicalAddress(each)]));
  if (Object.keys(fields).length < asked.length)
    throw new SetupError('--external-ip: give one address of each family.');
  return fields;
}

async function chooseRouter(api: Client, asked: string | undefined): Promise<View> {
  if (asked !== undefined) return findOne(api, router, asked);
  const [only, another] = (await api.list(router)).filter((each) => each.external_gateway_info);
  if (only && !another) return only;
  throw new SetupError(only ? 'There are several routers; choose one with --router.' : 'No router has a gateway.');
}
