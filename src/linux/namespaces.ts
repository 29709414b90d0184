/** Named network namespaces, and their sysctls. */
import { statfsSync, statSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import pLimit from 'p-limit';
import { unlessMissing } from '../runtime/failure.js';
import { ip } from './ip.js';
import { pathOf } from './programs.js';
import { type Namespace, namespacePath, run } from './run.js';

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

/** Keys are paths below /proc/sys/net. One that this kernel lacks, such as IPv6's, is skipped. */
export async function setSysctls(namespace: Namespace, values: Readonly<Record<string, number>>): Promise<void> {
  const pairs = Object.entries(values).flatMap(([key, value]) => [`/proc/sys/net/${key}`, String(value)]);
  await run('sh', ['-c', WRITE_PAIRS, 'sh', ...pairs], { namespace });
}

/** For links into a switch in user space, which passes checksums on as the sender left them. */
export async function disableChecksumOffload(namespace: Namespace, devices: readonly string[]): Promise<void> {
  const each = 'for device; do "$0" --offload "$device" tx off || exit; done';
  await run('sh', ['-c', each, pathOf('ethtool'), ...devices], { namespace });
}

export function setForwarding(namespace: string, on: boolean): Promise<void> {
  return setSysctls(namespace, { 'ipv4/ip_forward': Number(on), 'ipv6/conf/all/forwarding': Number(on) });
}

/** Addresses are assigned, not negotiated, so the second that duplicate detection takes is wasted. */
export const NO_DUPLICATE_DETECTION = { 'ipv6/conf/all/accept_dad': 0, 'ipv6/conf/default/accept_dad': 0 } as const;
