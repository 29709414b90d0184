import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../client/api-client.js';
import { Unreachable } from '../../client/http.js';
import { type ConnectionPlan, NewConnection, newKey, type Requester, subnetsOf } from '../../client/new-connection.js';
import { canonicalAddress, isAddress, isCidr, versionOf } from '../../model/addresses.js';
import type { Diagnostics } from '../../model/diagnostics.js';
import { quote } from '../../model/errors.js';
import { router } from '../../model/network.js';
import type { Reason } from '../../model/status.js';
import { SetupError } from '../../runtime/failure.js';
import { readTextFile } from '../../runtime/text-file.js';
import { printJson, printNote } from '../terminal/output.js';
import { blockingStepOf, diagnose, warningsOf } from './explain.js';
import { fetchPeerConfig, outputPeerConfig, type PeerConfigFlags } from './peer-config.js';
import { findOne, onlyMatch, withApi } from './session.js';

const FIRST_RESULT_MS = 30_000;
const POLL_MS = 100;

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

export interface ConnectFlags extends PeerConfigFlags {
  readonly router?: string;
  readonly subnet?: readonly string[];
  readonly peer: string;
  readonly peerCidr: readonly string[];
  readonly peerId?: string;
  readonly localId?: string;
  readonly externalIp?: readonly string[];
  readonly pskFile?: string;
  readonly ikeVersion: string;
  readonly encryption?: string;
  readonly hash?: string;
  readonly group?: string;
  readonly responseOnly?: boolean;
  readonly wait?: number;
}

export async function connectSite(name: string, flags: ConnectFlags): Promise<number> {
  if (flags.json && flags.wait !== undefined && !flags.pskFile && !flags.outputDir) {
    throw new SetupError('With --json the new key would come only after --wait. Give --output-dir or --psk-file too.');
  }
  return withApi(flags, async (api) => {
    const request: Requester = (...args) => api.request(...args);
    const plan = await planOf(api, request, name, flags);
    const interruption = new AbortController();
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => interruption.abort());
    const making = new NewConnection(request);
    try {
      const id = await making.make(plan);
      const config = await fetchPeerConfig(api, id, flags.format);
      // The peer can be set up only with these, so they come before a wait that depends on it.
      if (flags.wait !== undefined) await outputPeerConfig(config, flags);
      const found = await waitForResult(api, id, flags.wait, interruption.signal);
      if (flags.wait === undefined) await outputPeerConfig(config, flags);
      const { status, status_reason, status_detail, warnings } = found;
      if (flags.json) printJson({ id, status, status_reason, status_detail, warnings, peer_config: config });
      for (const line of warningsOf(found)) printNote(line);
      const first = FIXED_AT_ROUTER.has(status_reason)
        ? 'See to the warning above'
        : 'Set the peer up with these settings';
      const next = `${first}, and follow it with: culvert explain ${id}`;
      printNote(`Connection ${id} is ${status_reason ? `made, but not up (${status_reason}). ${next}` : 'ACTIVE.'}`);
      return 0;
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

/** Without `waitSeconds`, a connection that only needs its peer to be set up counts as a success. */
async function waitForResult(
  api: Client,
  id: string,
  waitSeconds: number | undefined,
  interrupted: AbortSignal,
): Promise<Diagnostics> {
  const deadline = performance.now() + (waitSeconds === undefined ? FIRST_RESULT_MS : 1000 * waitSeconds);
  for (let pauseMs = POLL_MS; ; pauseMs = Math.min(1.5 * pauseMs, 1000)) {
    const found = await diagnose(api, id);
    if (interrupted.aborted) throw new SetupError('Interrupted.');
    const blockingStep = blockingStepOf(found);
    if (!blockingStep) return found;
    if (waitSeconds === undefined && [FIXED_AT_PEER, FIXED_AT_ROUTER].some((set) => set.has(blockingStep.reason)))
      return found;
    const late = performance.now() > deadline;
    // A stock agent gives no reasons, so the peer may well be all that is missing.
    if (late && waitSeconds === undefined && found.source === 'stock_agent') return found;
    if (late || PERMANENT.has(blockingStep.reason)) {
      for (const line of warningsOf(found)) printNote(line);
      throw new SetupError(`The connection did not come up. ${blockingStep.reason}: ${blockingStep.advice}`);
    }
    await sleep(pauseMs);
  }
}

async function planOf(api: Client, request: Requester, name: string, flags: ConnectFlags): Promise<ConnectionPlan> {
  const peerCidrs = flags.peerCidr.flatMap((text) => text.split(',').map((each) => each.trim()));
  const faulty = peerCidrs.find((cidr) => !isCidr(cidr));
  if (faulty !== undefined) throw new SetupError(`--peer-cidr: ${quote(faulty)} is not a CIDR, such as 10.2.0.0/24.`);
  const externalAddresses = externalAddressesOf(flags.externalIp ?? []);
  const psk = flags.pskFile === undefined ? newKey() : readKey(flags.pskFile);
  const { id, project_id } = await chooseRouter(api, flags.router);
  const attached = await subnetsOf(request, id);
  const named = (asked: string): (typeof attached)[number] =>
    onlyMatch(
      attached.filter((each) => [each.id, each.name, each.cidr].includes(asked)),
      "The router's subnet",
      asked,
    );
  const version = versionOf(peerCidrs[0] ?? '');
  const subnets = flags.subnet?.map(named) ?? attached.filter(({ cidr }) => versionOf(cidr) === version);
  if (subnets.length === 0) throw new SetupError(`Router ${id} has no IPv${version} subnet.`);
  // An admin sees the routers of every project.
  printNote(`Connecting ${subnets.map(({ cidr }) => cidr).join(', ')} of router ${id}, in project ${project_id}.`);
  return {
    name,
    router: { id, project_id: String(project_id) },
    subnetIds: [...new Set(subnets.map((each) => each.id))],
    peerAddress: flags.peer,
    peerCidrs,
    peerId: flags.peerId,
    localId: flags.localId,
    externalAddresses,
    psk,
    ikeVersion: flags.ikeVersion,
    responseOnly: flags.responseOnly === true,
    proposal: { encryption_algorithm: flags.encryption, auth_algorithm: flags.hash, pfs: flags.group },
  };
}

function externalAddressesOf(asked: readonly string[]): ConnectionPlan['externalAddresses'] {
  const faulty = asked.find((each) => !isAddress(each));
  if (faulty !== undefined) throw new SetupError(`--external-ip: ${quote(faulty)} is not an IP address.`);
  const fields = Object.fromEntries(asked.map((each) => [`external_v${versionOf(each)}_ip`, canonicalAddress(each)]));
  if (Object.keys(fields).length < asked.length)
    throw new SetupError('--external-ip: give one address of each family.');
  return fields;
}

async function chooseRouter(api: Client, asked: string | undefined): ReturnType<typeof findOne> {
  if (asked !== undefined) return findOne(api, router, asked);
  const [only, another] = (await api.list(router)).filter((each) => each.external_gateway_info);
  if (only && !another) return only;
  throw new SetupError(only ? 'There are several routers; choose one with --router.' : 'No router has a gateway.');
}

/** A byte order mark and trailing line ends are not part of the key. */
function readKey(file: string): string {
  const text = readTextFile(file, file === '-' ? 0 : file).replace(/[\r\n]+$/, '');
  if (!text || /[\r\n]/.test(text)) throw new SetupError(`${file} must hold the key, on one line.`);
  if (text !== text.trim()) throw new SetupError(`The key in ${file} starts or ends with a space; remove that.`);
  return text;
}
