import type { EngineName, Offer } from '../../model/engines.js';
import type { Engines, EspPlace } from './engine.js';
import { kernelLacks } from './kernel.js';
import { Pluto } from './libreswan/daemon.js';
import { libreswanOffer } from './libreswan/offer.js';
import { Charon } from './strongswan/daemon.js';
import { strongSwanOffer } from './strongswan/offer.js';

/** Finds out what each of the engines can do on this host. */
export async function openEngines(names: readonly EngineName[], esp: EspPlace): Promise<Engines> {
  const lacking = esp === 'kernel' ? await kernelLacks() : [];
  const offerOf = (name: EngineName): Promise<Offer> =>
    name === 'strongswan' ? strongSwanOffer(esp, lacking) : libreswanOffer(lacking);
  return {
    esp,
    offers: await Promise.all(names.map(offerOf)),
    daemon: (name, home) => (name === 'strongswan' ? new Charon(esp, home) : new Pluto(home)),
  };
}
