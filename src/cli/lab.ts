/** The outer half of `lab` and `demo`: it checks the host, and starts the inner half in a sandbox. */

import { OVN_PROGRAMS } from '../lab/ovn.js';
import { listenOutside } from '../lab/port-forward.js';
import { runInSandbox } from '../lab/sandbox.js';
import type { Program } from '../linux/programs.js';
import type { ProviderName } from '../model/network.js';
import { packageFile } from '../runtime/package-file.js';
import { agentPrograms, checkPrograms, refuseFailures } from './checks.js';
import type { Errand } from './lab-errand.js';

export async function demo(provider: ProviderName, keep: boolean): Promise<number> {
  return launch({ kind: 'demo', provider, keep: keep ? await listenOutside() : null });
}

export async function launch(errand: Errand): Promise<number> {
  const programs = new Set<Program>([
    ...agentPrograms({ provider: errand.provider, haPhysicalNetwork: '' }),
    'setpriv',
  ]);
  if (errand.provider === 'ovn') for (const program of OVN_PROGRAMS) programs.add(program);
  if (errand.kind === 'demo') programs.add('ping').add('tcpdump');
  else if (errand.cluster) programs.add('mariadbd');
  refuseFailures([checkPrograms([...programs])]);
  return runInSandbox([process.execPath, packageFile('dist/program/lab-inside.js'), JSON.stringify(errand)]);
}
