/**
 * `culvert connect`: checks the flags, has `make-connections.ts` make one connection or a redundant pair, and prints
 * the peer's settings and the result. `aws/connect.ts` takes over for `--from`.
 */
import type { Client } from '../../client/api-client.js';
import { unlessMissing } from '../../client/failures.js';
import type { PeerConfig } from '../../ipsec/peer-config/formats.js';
import { ANY_ADDRESS } from '../../model/connection-rules.js';
import { siteConnection } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { print, printJson, printNote } from '../terminal/output.js';
import type { AwsFlags } from './aws/connect.js';
import { openRequestOf } from './certificates.js';
import { outcomeOf, waitForResult } from './connect-outcome.js';
import { namingFlags } from './flag-names.js';
import { WITHOUT_KEYS } from './keys.js';
import { localSubnetsOf, makeConnections, targetOf, type WantedConnection } from './make-connections.js';
import { fetchPeerConfig, outputPeerConfig, type PeerConfigFlags } from './peer-config.js';
import { type Progress, warningsOf } from './progress.js';
import { type OneOrTwo, type RepeatedFlags, splitFlags, wantedOf } from './redundant.js';
import { withApi } from './session.js';
import { checkIkeMode } from './settings.js';

/** The flags for one connection, after `splitFlags`. */
interface ConnectFlags extends PeerConfigFlags, AwsFlags {
  readonly from?: string;
}

type GivenFlags = Omit<ConnectFlags, keyof RepeatedFlags> & RepeatedFlags;

export async function connectSite(name: string, given: GivenFlags): Promise<number> {
  const ofEach: OneOrTwo<ConnectFlags> = splitFlags(given);
  const [flags] = ofEach;
  if (flags.disable && flags.wait !== undefined) throw new SetupError('With --disable there is nothing to --wait for.');
  if (flags.from !== undefined) return (await import('./aws/connect.js')).connectToAws(name, flags.from, flags);
  for (const each of ofEach) checkFlags(each);
  return withApi(flags, async (api) => {
    const target = await targetOf(api, flags);
    const wanted = await wantedOf(target, name, ofEach);
    const hasManyChildren = ({ settings }: WantedConnection): boolean => {
      const pairs = localSubnetsOf(target, settings).length * (settings.peerCidrs?.length ?? 0);
      return settings.fields.tunnel_type !== 'route' && (pairs > 1 || flags.extraLocalCidr !== undefined);
    };
    if (flags.preset === 'aws' && wanted.some(hasManyChildren))
      printNote('Warning: AWS keeps one child SA for a tunnel, so give one local and one peer CIDR, or use --from.');
    const isStatic = ({ settings: { fields } }: WantedConnection): boolean =>
      fields.tunnel_type === 'route' && !fields.peer_asn;
    if (wanted.length > 1 && wanted.some(isStatic))
      printNote(
        "Warning: the peer's static routes stay while a tunnel is down. Have it remove them, or use BGP with --peer-asn.",
      );
    const finish = (ids: readonly string[], interrupted: AbortSignal): Promise<void> =>
      report(api, ids, flags, interrupted);
    await namingFlags(() => makeConnections(target, wanted, finish, flags.outputDir));
    return 0;
  });
}

function checkFlags(flags: ConnectFlags): void {
  if (flags.vpnConnection !== undefined) throw new SetupError('--vpn-connection chooses from a file; give --from too.');
  if (!flags.peer) throw new SetupError("Give the peer's address with --peer, or AWS's file with --from.");
  if (!flags.peerCidr) throw new SetupError('Give the subnets behind the peer with --peer-cidr.');
  const byCertificate = flags.certificate ?? flags.certSubject ?? flags.certFile ?? flags.keyFile;
  if (flags.certFile && !flags.keyFile)
    throw new SetupError('--cert-file needs its key; give --key-file too. To renew a certificate, use culvert set.');
  if (byCertificate && !flags.peerCaFile)
    throw new SetupError("Give the CA of the peer's certificate with --peer-ca-file.");
  if (flags.peerCaFile && !byCertificate)
    throw new SetupError(
      'The gateway needs a certificate too: give --cert-subject, or --cert-file and --key-file, or --certificate.',
    );
  const makesKey = !(flags.pskFile || byCertificate) || flags.certSubject || (flags.ppkId && !flags.ppkFile);
  if (flags.json && flags.wait !== undefined && makesKey && !flags.outputDir) {
    throw new SetupError('With --json the new key would come only after --wait. Give --output-dir or --psk-file too.');
  }
  if (flags.peer === ANY_ADDRESS && !flags.peerId)
    throw new SetupError(`With --peer ${ANY_ADDRESS} the peer is known only by its identity; give --peer-id.`);
  checkIkeMode(flags, flags.ikeVersion);
}

/** Prints or saves the peer's settings, and prints each connection's status. Rejects as `waitForResult` does. */
async function report(
  api: Client,
  ids: readonly string[],
  flags: ConnectFlags,
  interrupted: AbortSignal,
): Promise<void> {
  const configs = await Promise.all(ids.map((id) => peerConfigOf(api, id, flags)));
  const csr =
    flags.peerCaFile && (await openRequestOf(api, await api.show(siteConnection, ids[0] ?? '', WITHOUT_KEYS)));
  if (csr) configs[0]?.files.push({ name: 'gateway.csr', content: csr });
  // The peer can be set up only with these, so they come before a wait that depends on it.
  if (flags.wait !== undefined) await outputConfigs(configs, flags);
  const results = await waitForAll(api, ids, flags, interrupted);
  if (flags.wait === undefined) await outputConfigs(configs, flags);
  const connections = results.map(({ id, found: { status, status_reason, status_detail, warnings } }, index) => ({
    ...{ id, status, status_reason, status_detail, warnings },
    peer_config: configs[index],
  }));
  if (flags.json) printJson(ids.length > 1 ? { connections } : connections[0]);
  for (const { id, found } of results) {
    for (const line of warningsOf(found)) printNote(line);
    printNote(`Connection ${id} is ${outcomeOf(id, found, 'Set the peer up with these settings')}`);
  }
}

/** The first failure ends the other wait too, which would otherwise ask for a connection that is being deleted. */
async function waitForAll(
  api: Client,
  ids: readonly string[],
  flags: ConnectFlags,
  interrupted: AbortSignal,
): Promise<{ id: string; found: Progress }[]> {
  const failed = new AbortController();
  const signal = AbortSignal.any([interrupted, failed.signal]);
  const waits = ids.map(async (id) => ({ id, found: await waitForResult(api, id, flags, signal) }));
  try {
    return await Promise.all(waits);
  } finally {
    failed.abort();
    await Promise.allSettled(waits);
  }
}

async function peerConfigOf(api: Client, id: string, { format }: ConnectFlags): Promise<PeerConfig | null> {
  const config = (await unlessMissing(fetchPeerConfig(api, id, format))) ?? null;
  if (!config)
    printNote(`The server gives no settings for the peer. For the key: openstack vpn ipsec site connection show ${id}`);
  return config;
}

/** For a pair, each printed configuration gets a heading. Saved ones need none, as their file names differ. */
async function outputConfigs(configs: readonly (PeerConfig | null)[], flags: ConnectFlags): Promise<void> {
  const isPair = configs.length > 1;
  for (const [index, config] of configs.entries()) {
    if (!config) continue;
    if (isPair && !flags.outputDir && !flags.json)
      print(`${index > 0 ? '\n' : ''}# ==== The tunnel to gateway ${index} ====`);
    await outputPeerConfig(config, flags);
  }
}
