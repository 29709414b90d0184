/**
 * Tells when keepalived has ended or hangs. It is two processes. The VRRP child wakes at least once a second to run
 * its check script, so one that the kernel has not seen wake for several seconds hangs. The parent sleeps until it
 * is signalled, so only its state says anything.
 */
import { readFile } from 'node:fs/promises';
import type { Detached } from '../../../linux/detached.js';
import { readProc } from '../../../linux/processes.js';

/**
 * Counted in polls rather than in time, so that a pause of the agent or of the whole machine is not taken for a hang.
 */
const POLLS_UNTIL_HUNG = 4;

export type Health = 'running' | 'ended' | 'parent hangs' | 'child hangs';

export class KeepalivedWatchdog {
  #wakeUps: string | undefined;
  #childIdle = 0;
  #parentStopped = 0;

  /** To be called once a second. */
  async poll(daemon: Detached): Promise<Health> {
    const parent = await daemon.pid();
    if (parent === undefined || !(await daemon.isRunning())) return 'ended';
    const wakeUps = statusOf(await vrrpChildOf(daemon), 'voluntary_ctxt_switches');
    const stopped = /^[TtD]/.test(statusOf(parent, 'State') ?? '');
    this.#childIdle = wakeUps === this.#wakeUps ? this.#childIdle + 1 : 0;
    this.#parentStopped = stopped ? this.#parentStopped + 1 : 0;
    this.#wakeUps = wakeUps;
    if (this.#childIdle >= POLLS_UNTIL_HUNG) return 'child hangs';
    // This waits longer, so that a child that hangs too is found first. That child has to be killed, not asked to stop.
    return this.#parentStopped > POLLS_UNTIL_HUNG + 1 ? 'parent hangs' : 'running';
  }
}

export async function vrrpChildOf(daemon: Detached): Promise<number | undefined> {
  const child = Number(await readFile(daemon.file('child'), 'utf8').catch(() => ''));
  return child > 0 && Number(statusOf(child, 'PPid')) === (await daemon.pid()) ? child : undefined;
}

function statusOf(pid: number | undefined, field: string): string | undefined {
  const status = pid === undefined ? '' : (readProc(pid, 'status') ?? '');
  return new RegExp(`^${field}:\\s*(.*)`, 'm').exec(status)?.[1];
}
