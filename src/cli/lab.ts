/** The outer half of `lab` and `demo`: it checks the host, and starts the inner half in a sandbox. */
import { fileURLToPath } from 'node:url';
import { runInSandbox } from '../lab/sandbox.js';
import { AGENT_PROGRAMS, checkPrograms, refuseFailures } from './checks.js';
import type { Errand } from './lab-errand.js';

export async function launch(errand: Errand): Promise<number> {
  const tools = errand.kind === 'demo' ? (['ping', 'tcpdump'] as const) : [];
  refuseFailures([checkPrograms([...AGENT_PROGRAMS, 'setpriv', ...tools])]);
  return runInSandbox([
    process.execPath,
    fileURLToPath(new URL('lab-inside.js', import.meta.url)),
    JSON.stringify(errand),
  ]);
}
