/** Named network namespaces, and their sysctls. */
import { statfsSync, statSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import pLimit from 'p-limit';
import { unlessMissing } from '../runtime/failure.js';
import { batchOf, type IpCommand, ip } from './ip.js';
import { namespacePath } from './namespace-path.js';
import { pathOf } from './programs.js';
import { type Namespace, run } from './run.js';

const NSFS_MAGIC = 0x6e736673;

/** The first `ip netns add` on a machine mounts /run/netns, which old versions of it do not lock. */
const additions = pLimit(1);

/** Returns true if the namespace had to be created. */
export async function ensureNamespace(name: string): Promise<boolean> {
  if (await namespaceExists(name)) return false;
  // An `ip netns add` that was killed leaves a plain file in the way.
  await deleteNamespace(name);
  await additions(() => ip(undefined, [['netns', 'add', name]]));
  return true;
}

export async function namespaceExists(name: string): Promise<boolean> {
  return (await unlessMissing(statfs(namespacePath(name))))?.type === NSFS_MAGIC;
}

/**
 * Tells a namespace from an earlier one of the same name; undefined if there is none. It is synchronous because a disk
 * that hangs can hold all of Node's file threads.
 */
export function namespaceInode(name: string): number | undefined {
  const inode = statSync(namespacePath(name), { throwIfNoEntry: false })?.ino;
  return inode && statfsSync(namespacePath(name)).type === NSFS_MAGIC ? inode : undefined;
}

/** Deleting one that does not exist succeeds. */
export async function deleteNamespace(name: string): Promise<void> {
  if (await unlessMissing(statfs(namespacePath(name)))) await ip(undefined, [['netns', 'delete', name]]);
}

const WRITE_PAIRS = 'while [ $# -gt 0 ]; do [ ! -e "$1" ] || echo "$2" >"$1" || exit; shift 2; done';
const DISABLE_OFFLOAD = 'for device in $devices; do "$ethtool" --offload "$device" tx off || exit; done';

/** Keys are paths below /proc/sys/net. One that this kernel lacks, such as IPv6's, is skipped. */
export type Sysctls = Readonly<Record<string, number>>;

function pairsOf(values: Sysctls): string[] {
  return Object.entries(values).flatMap(([key, value]) => [`/proc/sys/net/${key}`, String(value)]);
}

export async function setSysctls(namespace: Namespace, values: Sysctls): Promise<void> {
  await run('sh', ['-c', WRITE_PAIRS, 'sh', ...pairsOf(values)], { namespace });
}

/** A host that has no such devices needs no ethtool. */
function offloadVariables(devices: readonly string[]): Record<string, string> {
  return { devices: devices.join(' '), ethtool: devices.length > 0 ? pathOf('ethtool') : '' };
}

/** For links into a switch in user space, which passes checksums on as the sender left them. */
export async function disableChecksumOffload(namespace: Namespace, devices: readonly string[]): Promise<void> {
  await run('sh', ['-c', DISABLE_OFFLOAD], { namespace, env: offloadVariables(devices) });
}

export interface NamespaceSettings {
  readonly sysctls: Sysctls;
  readonly withoutChecksumOffload?: readonly string[];
  readonly commands: readonly IpCommand[];
}

/**
 * Does the work of `setSysctls`, `disableChecksumOffload` and `ip`, in that order, and stops at the first that fails.
 * One shell does all three, so the namespace is entered once.
 */
export async function configureNamespace(namespace: string, settings: NamespaceSettings): Promise<void> {
  const script = `${WRITE_PAIRS}; ${DISABLE_OFFLOAD}; exec "$ip" -force -batch -`;
  await run('sh', ['-c', script, 'sh', ...pairsOf(settings.sysctls)], {
    namespace,
    env: { ...offloadVariables(settings.withoutChecksumOffload ?? []), ip: pathOf('ip') },
    input: batchOf(settings.commands),
  });
}

export function setForwarding(namespace: string, on: boolean): Promise<void> {
  return setSysctls(namespace, { 'ipv4/ip_forward': Number(on), 'ipv6/conf/all/forwarding': Number(on) });
}

/** Addresses are assigned, not negotiated, so the second that duplicate detection takes is wasted. */
export const NO_DUPLICATE_DETECTION = { 'ipv6/conf/all/accept_dad': 0, 'ipv6/conf/default/accept_dad': 0 } as const;
