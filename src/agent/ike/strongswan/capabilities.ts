import type { EspBackend } from '../../../linux/kernel.js';
import { run } from '../../../linux/run.js';
import type { Capabilities } from '../../../model/engines.js';

/** With the plugins that the agent insists on, it has every algorithm of the API. */
export async function strongSwanCapabilities(esp: EspBackend, kernelLacks: readonly string[]): Promise<Capabilities> {
  const version = /\d[\w.]*/.exec(await run('charon', ['--version']))?.[0] ?? '';
  const lacking = {
    ikepolicy: [],
    pfs_apart: [],
    ipsecpolicy: esp === 'kernel' ? [...kernelLacks] : ['ah', 'ah-esp', 'transport'],
  };
  return { name: 'strongswan', version, lacks: { v1: lacking, v2: lacking } };
}
