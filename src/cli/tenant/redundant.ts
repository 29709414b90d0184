/** Turns the flags of `connect` into its one connection, or with `--redundant` into one for each gateway. */

import { nameInPair, REDUNDANT_DESCRIPTION } from '../../client/new-connection.js';
import { SetupError } from '../../runtime/failure.js';
import type { Target, WantedConnection } from './make-connections.js';
import { PER_CONNECTION, type SettingFlags } from './setting-options.js';
import { type Settings, settingsOf } from './settings.js';

type Repeated = (typeof PER_CONNECTION)[number];

export type RepeatedFlags = { readonly [Name in Repeated]?: readonly string[] } & {
  readonly redundant?: boolean;
  readonly peerCaFile?: string;
};

export type OneOrTwo<T> = readonly [T] | readonly [T, T];

const FLAG_NAMES: Readonly<Record<Repeated, string>> = {
  peer: '--peer',
  peerId: '--peer-id',
  localId: '--local-id',
  localInside: '--local-inside',
  peerInside: '--peer-inside',
};

type Split<Flags> = Omit<Flags, Repeated> & Pick<SettingFlags, Repeated>;

/** One for each connection. A flag that is given once counts for both. */
export function splitFlags<Flags extends RepeatedFlags>(flags: Flags): OneOrTwo<Split<Flags>> {
  checkCounts(flags);
  const at = (index: number): Split<Flags> => {
    const of = (name: Repeated): string | undefined => flags[name]?.[index] ?? flags[name]?.[0];
    return {
      ...flags,
      ...(flags.redundant && { gatewayIndex: `${index}`, description: REDUNDANT_DESCRIPTION }),
      peer: of('peer'),
      peerId: of('peerId'),
      localId: of('localId'),
      localInside: of('localInside'),
      peerInside: of('peerInside'),
    };
  };
  return flags.redundant ? [at(0), at(1)] : [at(0)];
}

function checkCounts(flags: RepeatedFlags): void {
  const excess = PER_CONNECTION.find((name) => (flags[name]?.length ?? 0) > (flags.redundant ? 2 : 1));
  if (excess) {
    const takes = flags.redundant ? 'more than twice' : 'twice, and takes one value without --redundant';
    throw new SetupError(`${FLAG_NAMES[excess]} is given ${takes}.`);
  }
  if (!flags.redundant) return;
  if (flags.localInside?.length === 1 || flags.peerInside?.length === 1)
    throw new SetupError('Each tunnel needs its own inside addresses. Give --local-inside and --peer-inside twice.');
  // A peer treats a second IKE SA with the same identity as a replacement, and deletes the first.
  if (flags.localId && new Set(flags.localId).size < 2 && new Set(flags.peer).size < 2)
    throw new SetupError('One peer must tell the two gateways apart. Give two different --local-id, or none.');
  if (flags.peerCaFile && !flags.localId && new Set(flags.peerId ?? flags.peer).size < 2)
    throw new SetupError(
      'One peer must tell the two gateways apart. Give two different --local-id that the certificate names.',
    );
}

/** `flags` are those of `splitFlags`. */
export async function wantedOf(
  { api, attached }: Target,
  name: string,
  flags: OneOrTwo<SettingFlags>,
): Promise<WantedConnection[]> {
  const [ofFirst, ofSecond] = flags;
  const first = await settingsOf(api, ofFirst, attached);
  if (!ofSecond) return [{ name, settings: first }];
  // The keys are taken from the first, since stdin can be read only once.
  const withoutKeys = {
    ...ofSecond,
    pskFile: undefined,
    nextPskFile: undefined,
    ppkFile: undefined,
    bgpPasswordFile: undefined,
  };
  const own = await settingsOf(api, withoutKeys, attached);
  const second: Settings = { ...own, certificate: first.certificate, fields: { ...keysOf(first), ...own.fields } };
  return [first, second].map((settings, index) => ({ name: nameInPair(name, index), settings, gatewayCount: 2 }));
}

function keysOf({ fields }: Settings): Settings['fields'] {
  return Object.fromEntries(
    Object.entries(fields).filter(([field]) => ['psk', 'next_psk', 'ppk', 'bgp_password'].includes(field)),
  );
}
