/** Finds out how far a connection has come, and waits for it. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../client/api-client.js';
import { unlessMissing } from '../../client/failures.js';
import { type Diagnostics, diagnostics, type Step } from '../../model/diagnostics.js';
import { siteConnection } from '../../model/vpn.js';
import { WITHOUT_KEYS } from './keys.js';

/** The exit status. It differs from 1, which means that the command could not be run. */
export const NOT_UP = 2;
/** How long a command waits for an agent, unless `--wait` says. */
export const FIRST_RESULT_MS = 30_000;
const POLL_MS = 100;

const statusFields = diagnostics
  .pick({ status: true, generation: true, observed_generation: true, warnings: true })
  .extend({
    status_reason: diagnostics.shape.status_reason.default(null),
    status_detail: diagnostics.shape.status_detail.default(null),
  });

export type Progress = ReturnType<typeof statusFields.parse> & {
  readonly source: Diagnostics['source'] | 'stock_server';
  /** Undefined if the tunnel is up. */
  readonly blocking: Pick<Step, 'reason' | 'advice'> | undefined;
};

export async function diagnose(api: Client, id: string): Promise<Diagnostics> {
  return diagnostics.parse((await api.request('GET', `${siteConnection.path}/${id}/diagnostics`)).diagnostics);
}

export function blockingStepOf({ steps }: Diagnostics): Step | undefined {
  return steps.find(({ outcome }) => outcome === 'failed' || outcome === 'waiting');
}

export function warningsOf({ warnings }: Pick<Diagnostics, 'warnings'>): string[] {
  return warnings.map(({ message }) => `Warning: ${message}`);
}

/** Gives the first progress that `isEnough`, or else the last before the time ran out or the signal came. */
export async function waitForProgress(
  api: Client,
  id: string,
  isEnough: (progress: Progress) => boolean,
  timeoutMs: number,
  interrupted: AbortSignal,
): Promise<Progress> {
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = POLL_MS; ; pauseMs = Math.min(1.5 * pauseMs, 1000)) {
    const progress = await progressOf(api, id);
    if (interrupted.aborted || isEnough(progress) || performance.now() > deadline) return progress;
    await sleep(pauseMs);
  }
}

/** A stock server has no diagnostics, and tells only the status. */
async function progressOf(api: Client, id: string): Promise<Progress> {
  const found = await unlessMissing(diagnose(api, id));
  if (found) return { ...statusFields.parse(found), source: found.source, blocking: blockingStepOf(found) };
  const stored = statusFields.parse(await api.show(siteConnection, id, WITHOUT_KEYS));
  const blocking = { reason: stored.status, advice: 'The server does not say why.' };
  return { ...stored, source: 'stock_server', blocking: stored.status === 'ACTIVE' ? undefined : blocking };
}
