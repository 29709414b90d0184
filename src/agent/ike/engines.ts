import type { EspBackend } from '../../linux/kernel.js';
import type { Capabilities, EngineName } from '../../model/engines.js';
import type { Engines } from './engine.js';
import { unsupportedByKernel } from './kernel-capabilities.js';
import { libreswanCapabilities } from './libreswan/capabilities.js';
import { Pluto } from './libreswan/daemon.js';
import { strongSwanCapabilities } from './strongswan/capabilities.js';
import { Charon } from './strongswan/daemon.js';

/** Finds out what each of the engines can do on this host. */
export async function openEngines(names: readonly EngineName[], esp: EspBackend): Promise<Engines> {
  const unsupported = esp === 'kernel' ? await unsupportedByKernel() : [];
  const capabilitiesOf = (name: EngineName): Promise<Capabilities> =>
    name === 'strongswan' ? strongSwanCapabilities(esp, unsupported) : libreswanCapabilities(unsupported);
  return {
    esp,
    capabilities: await Promise.all(names.map(capabilitiesOf)),
    daemon: (name, context) => (name === 'strongswan' ? new Charon(esp, context) : new Pluto(context)),
  };
}
