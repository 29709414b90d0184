/**
 * `culvert set`: compares the flags with the connection (`differences.ts`), sends what differs
 * (`change-connection.ts`), deletes the parts that were replaced, and waits until the agent has applied the change.
 */
import type { Client, View } from '../../client/api-client.js';
import { newKey, REDUNDANT_DESCRIPTION, subnetsOf } from '../../client/new-connection.js';
import type { Fields } from '../../client/parts.js';
import { ANY_ADDRESS } from '../../model/connection-rules.js';
import { printable } from '../../model/printable.js';
import { isOutdated, REPLACING } from '../../model/status.js';
import { ikePolicy, vpnService } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { print, printJson, printNote } from '../terminal/output.js';
import { checkChangeOfMethod } from './certificates.js';
import { changeConnection } from './change-connection.js';
import { differencesOf, isSamePeer } from './differences.js';
import { flagsOf, namingFlags } from './flag-names.js';
import { catchInterruption } from './interruption.js';
import { withKeys } from './keys.js';
import { findConnection } from './pair-names.js';
import { FIRST_RESULT_MS, NOT_UP, type Progress, waitForProgress, warningsOf } from './progress.js';
import { apiMessageOf, isApiFailure, requesterOf, type SessionFlags, withApi } from './session.js';
import type { SettingFlags } from './setting-options.js';
import { checkIkeMode, type Settings, settingsOf } from './settings.js';
import { removeUnusedParts } from './unused-parts.js';

export interface SetFlags extends SessionFlags, SettingFlags {
  readonly json?: boolean;
  readonly name?: string;
  readonly wait?: number;
  readonly newNextPsk?: boolean;
  readonly promoteNextPsk?: boolean;
  readonly dropNextPsk?: boolean;
}

const ADVERTISED = ['local subnets', 'extra_local_cidrs', 'local_nat'];

export function setConnection(nameOrId: string, flags: SetFlags): Promise<number> {
  return withApi(flags, (api) =>
    namingFlags(async () => {
      const found = await findConnection(api, nameOrId);
      const wanted = await wantedOf(api, found, flags);
      const connection = await withKeys(api, found, Object.keys(wanted.fields));
      const { id } = connection;
      const differences = await differencesOf(api, connection, wanted);
      if (differences.fields.tunnel_type)
        throw new SetupError(
          `The connection is ${connection.tunnel_type ?? 'policy'}-based, and its --tunnel-type cannot be changed. Disconnect it with --keep-service, and connect it again.`,
        );
      const interrupted = catchInterruption();
      const replaced = await changeConnection(api, connection, differences);
      // The old certificate is kept: its key cannot be made again, and the peer may yet refuse the new one.
      const keepsCertificate = replaced.includes('certificate_id') && connection.certificate_id;
      const parts = await removeUnusedParts(
        api,
        connection,
        replaced.filter((field) => field !== 'certificate_id'),
      );
      const changed = differences.names;
      printNote(changed.length > 0 ? `Changed: ${flagsOf(changed)}.` : 'The connection has these settings already.');
      if (changed.length > 0 && connection.description === REDUNDANT_DESCRIPTION)
        printNote('The other connection of its pair is unchanged. Change that one when this one is up again.');
      for (const { outcome, message } of parts) if (outcome !== 'deleted') printNote(message);
      if (connection.route_mode === 'bgp' && changed.some((name) => ADVERTISED.includes(name)))
        printNote(`Other prefixes are now advertised. If the peer filters them, update it: culvert peer-config ${id}`);
      if (keepsCertificate)
        printNote(`The former certificate is kept. To go back: culvert set ${id} --certificate ${keepsCertificate}`);
      if (differences.fields.ppk) printNote(`Give the peer the new PPK: culvert peer-config ${id}`);
      if (differences.fields.next_psk)
        printNote(
          `Give the peer the new key (culvert peer-config ${id}), and then: culvert set ${id} --promote-next-psk`,
        );

      const isUnsupported = (now: Progress): boolean => !isOutdated(now) && now.status_reason === 'unsupported_on_host';
      const runs = (now: Progress): boolean =>
        flags.wait === undefined ? !isOutdated(now) && !isUnsupported(now) : !now.blocking;
      const timeoutMs = flags.wait === undefined ? FIRST_RESULT_MS : 1000 * flags.wait;
      const isSettled = (now: Progress): boolean => (runs(now) && !isReplacing(now)) || isUnsupported(now);
      const progress = await waitForProgress(api, id, isSettled, timeoutMs, interrupted).catch((error) => {
        if (!isApiFailure(error)) throw error;
        printNote(`The settings are stored, but whether they are applied could not be read. ${apiMessageOf(error)}`);
      });
      if (!progress) {
        if (flags.json) printJson({ id, changed, parts });
        return NOT_UP;
      }
      const { source, blocking, ...state } = progress;
      for (const line of warningsOf(progress)) printNote(line);
      if (flags.json) printJson({ id, changed, parts, ...state });
      else print(printable(`Connection ${id} ${outcomeOf(progress)}`));
      return runs(progress) ? 0 : NOT_UP;
    }),
  );
}

/** Old SAs are replaced within seconds, so `set` waits and shows the status that follows. */
function isReplacing({ status_detail }: Progress): boolean {
  return status_detail === REPLACING.detail;
}

function outcomeOf(progress: Progress): string {
  const { blocking } = progress;
  if (isOutdated(progress)) return `is changed, but its agent has not applied that yet. ${blocking?.advice ?? ''}`;
  if (blocking?.reason === 'admin_disabled') return 'is disabled, or its service or router is.';
  if (blocking) return `is not up. ${blocking.reason}: ${blocking.advice}`;
  return progress.observed_generation === null
    ? 'is ACTIVE, but its agent cannot say whether it has applied the change.'
    : 'is ACTIVE.';
}

async function wantedOf(api: Client, connection: View, flags: SetFlags): Promise<Settings> {
  checkChangeOfMethod(connection, flags);
  const service = flags.subnet && (await api.show(vpnService, String(connection.vpnservice_id)));
  const attached = service ? await subnetsOf(requesterOf(api), String(service.router_id)) : [];
  const settings = await settingsOf(api, flags, attached);
  if (flags.ikeMode) {
    const { ike_version } = await api.show(ikePolicy, String(connection.ikepolicy_id));
    checkIkeMode(flags, flags.ikeVersion ?? (flags.preset ? 'v2' : ike_version));
  }
  // An identity that is the peer's address follows the address, as in `connect`.
  const followsAddress =
    flags.peer !== undefined &&
    flags.peer !== ANY_ADDRESS &&
    !isSamePeer(flags.peer, connection.peer_address) &&
    connection.peer_id === connection.peer_address;
  const fields = {
    ...(flags.name !== undefined && { name: flags.name }),
    ...(followsAddress && { peer_id: flags.peer }),
    ...settings.fields,
    ...keyChangeOf(
      await withKeys(api, connection, flags.newNextPsk || flags.promoteNextPsk ? ['next_psk'] : []),
      flags,
    ),
  };
  const { certificate, ikepolicy, ipsecpolicy, subnetIds, peerCidrs } = settings;
  if (
    [fields, certificate, ikepolicy, ipsecpolicy, subnetIds, peerCidrs].every(
      (each) => Object.keys(each ?? {}).length === 0,
    )
  )
    throw new SetupError('Say what to change; culvert set --help lists the flags.');
  return { ...settings, fields };
}

function keyChangeOf({ next_psk }: View, flags: SetFlags): Fields {
  if (flags.newNextPsk && next_psk)
    throw new SetupError('There is a second key already, and the peer may have it. Promote it or drop it first.');
  if (flags.promoteNextPsk && !next_psk)
    throw new SetupError('There is no second key that you may read. Set one with --new-next-psk or --next-psk-file.');
  if (flags.newNextPsk) return { next_psk: newKey() };
  if (flags.promoteNextPsk) return { psk: next_psk, next_psk: null };
  return flags.dropNextPsk ? { next_psk: null } : {};
}
