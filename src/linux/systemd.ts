/** Talks to systemd, through its own programs. */
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';

const execute = promisify(execFile);
const LIMITS = { timeout: 60_000, killSignal: 'SIGKILL' } as const;

/** A unit's properties, by systemd's names. */
export type Unit = ReadonlyMap<string, string>;

/** Tells a unit of `Type=notify` that its start is complete. Node cannot write to a datagram socket by itself. */
export async function notifyReady(): Promise<void> {
  if (process.env.NOTIFY_SOCKET) await execute('systemd-notify', ['--ready'], LIMITS);
}

/** Those of the units that are installed; none where systemd is not the init. */
export async function showUnits(names: readonly string[], properties: readonly string[]): Promise<Unit[]> {
  if (!existsSync('/run/systemd/system')) return [];
  const wanted = `--property=${['Id', 'LoadState', ...properties].join(',')}`;
  return parseUnits((await execute('systemctl', ['show', wanted, ...names], LIMITS)).stdout);
}

export function parseUnits(shown: string): Unit[] {
  return shown
    .split('\n\n')
    .map((block) => new Map([...block.matchAll(/^(\w+)=(.*)$/gm)].map(([, name = '', value = '']) => [name, value])))
    .filter((unit) => unit.get('LoadState') === 'loaded');
}
