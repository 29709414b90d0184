import type { Capabilities, EngineName } from '../../model/engines.js';
import type { Engines, EspPlace } from './engine.js';
import { kernelLacks } from './kernel.js';
import { libreswanCapabilities } from './libreswan/capabilities.js';
import { Pluto } from './libreswan/daemon.js';
import { strongSwanCapabilities } from './strongswan/capabilities.js';
import { Charon } from './strongswan/daemon.js';

/** Finds out what each of the engines can do on this host. */
export async function openEngines(names: readonly EngineName[], esp: EspPlace): Promise<Engines> {
  const lacking = esp === 'kernel' ? await kernelLacks() : [];
  const offerOf = (name: EngineName): Promise<Capabilities> =>
    name === 'strongswan' ? strongSwanCapabilities(esp, lacking) : libreswanCapabilities(lacking);
  return {
    esp,
    offers: await Promise.all(names.map(offerOf)),
    daemon: (name, home) => (name === 'strongswan' ? new Charon(esp, home) : new Pluto(home)),
  };
}
