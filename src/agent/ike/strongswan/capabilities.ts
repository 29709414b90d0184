import type { EspBackend } from '../../../linux/kernel.js';
import { run } from '../../../linux/run.js';
import type { Capabilities } from '../../../model/engines.js';

/**
 * The agent requires the plugins for every algorithm of the API, so only the ESP backend limits what strongSwan can do.
 */
export async function strongSwanCapabilities(
  esp: EspBackend,
  unsupportedByKernel: readonly string[],
): Promise<Capabilities> {
  const version = /\d[\w.]*/.exec(await run('charon', ['--version']))?.[0] ?? '';
  const unsupported = {
    ikepolicy: [],
    pfs_apart: [],
    ipsecpolicy: esp === 'kernel' ? [...unsupportedByKernel] : ['ah', 'ah-esp', 'transport'],
  };
  return { name: 'strongswan', version, lacks: { v1: unsupported, v2: unsupported } };
}
