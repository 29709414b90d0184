/** How keepalived is started and ended, for HA routers and for twin gateways. */
import { readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Detached } from '../../../linux/detached.js';
import { namespaceExists } from '../../../linux/namespaces.js';
import { processesIn, signal, terminate } from '../../../linux/processes.js';
import { unlessMissing } from '../../../runtime/failure.js';
import { waitFor } from '../../../runtime/wait.js';
import { type Health, vrrpChildOf } from './watchdog.js';

export const VRRP_FOLDER = 'vrrp';
export const GRACE_MS = 3000;
const START_TIMEOUT_MS = 30_000;

const ARGUMENTS = [
  ...['--dont-fork', '--log-console', '--no-syslog', '--vrrp', '--use-file=/run/keepalived.conf'],
  ...['--pid=/run/keepalived.parent', '--vrrp_pid=/run/keepalived.child'],
];

/**
 * keepalived's notify script. It writes once, so a reader sees the old state or the new. Its pid makes each write
 * differ.
 */
const NOTIFY = 'printf "%-8s %-10s" "$4" $$ 1<>"/run/keepalived.$1"\n';

/** From 2.3 on, keepalived runs no script whose path leads through a symbolic link, and /bin usually is one. */
export async function shellForScripts(): Promise<string> {
  return join(await realpath('/bin'), 'sh');
}

/** The file `rival` is written when a primary hears a second primary, which then steps down. */
export async function readKeepalived(daemon: Detached, extension: 'state' | 'rival' | 'conf'): Promise<string> {
  return (await unlessMissing(readFile(daemon.file(extension), 'utf8'))) ?? '';
}

/** Its settings must have been written. */
export async function startKeepalived(daemon: Detached): Promise<void> {
  for (const stale of ['state', 'rival', 'parent', 'child']) await rm(daemon.file(stale), { force: true });
  await writeFile(daemon.file('notify'), NOTIFY, { mode: 0o600 });
  const checkAlive = await daemon.launch(ARGUMENTS, {});
  // Until it has written a state, a SIGHUP would end it.
  const hasState = async (): Promise<boolean> => (await checkAlive()) ?? (await readKeepalived(daemon, 'state')) !== '';
  await waitFor('keepalived to start', hasState, { timeoutMs: START_TIMEOUT_MS });
}

/** A child that hangs is killed. If it were resumed, it would first advertise itself as primary, which it no longer is. */
export async function stopKeepalived(daemon: Detached, health: Health): Promise<void> {
  const { namespace } = daemon;
  const child = await vrrpChildOf(daemon);
  if (child && health === 'child hangs') signal(child, 'SIGKILL');
  if (health.endsWith('hangs')) await daemon.signal('SIGKILL');
  await daemon.terminate(GRACE_MS);
  const left = (await namespaceExists(namespace)) ? await processesIn(namespace, ['keepalived']) : [];
  await Promise.all([...left, ...(child ? [child] : [])].map((pid) => terminate(pid, GRACE_MS)));
}
