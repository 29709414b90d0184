/**
 * Backup routes into the TUN device, for destinations that SAs with different local selectors have in common.
 *
 * With ESP in user space, strongSwan has one route for such a destination, which belongs to the first SA. It deletes
 * the route with that SA, though the others still need it. This happens whenever a change replaces an SA by a wider
 * one.
 */
import { listLinks } from '../../linux/ip.js';
import { contains, rangeOf } from '../../model/addresses.js';
import { selectorRange } from '../../model/narrowing.js';
import { bareAddress } from '../datapath/links.js';
import { SHARED_TUN } from '../firewall/marks.js';
import { cidrAround, type Routes } from './routes.js';
import { SOURCE_ADDRESS_LINK } from './source-addresses.js';

/** The traffic selectors of a child SA. */
export interface Selectors {
  readonly local: readonly string[];
  readonly peer: readonly string[];
}

interface Destination {
  /** The local selectors of its SAs. */
  readonly locals: string;
  /** Set from when it has had a second local selector, for as long as it has an SA. */
  readonly route?: string;
}

export class SharedRoutes {
  #destinations = new Map<string, Destination>();

  /** `live` are all the daemon's SAs, also those that are being replaced. */
  async update(namespace: string, live: readonly Selectors[]): Promise<Routes> {
    const localsOf = new Map<string, Set<string>>();
    for (const { local, peer } of live)
      for (const destination of peer.flatMap(selectorRange).map(cidrAround))
        localsOf.set(destination, new Set([...(localsOf.get(destination) ?? []), ...local]));

    const earlier = this.#destinations;
    const next = new Map<string, Destination>();
    let addresses: string[] | undefined;
    for (const [destination, selectors] of localsOf) {
      const [before, locals] = [earlier.get(destination), [...selectors].sort().join()];
      if (before?.locals === locals || (!before && selectors.size === 1)) {
        next.set(destination, before ?? { locals });
        continue;
      }
      addresses ??= await lastingAddresses(namespace);
      const ranges = [...selectors].flatMap(selectorRange);
      const source = addresses.find((address) => ranges.some((range) => contains(range, rangeOf(address))));
      next.set(destination, { locals, route: `${destination} dev ${SHARED_TUN}${source ? ` src ${source}` : ''}` });
    }
    this.#destinations = next;
    return new Map([...next].flatMap(([destination, { route }]) => (route ? [[destination, route] as const] : [])));
  }

  /** The namespace's addresses may have changed. */
  forgetSources(): void {
    for (const [destination, { route }] of this.#destinations)
      if (route) this.#destinations.set(destination, { locals: '' });
  }
}

/** The kernel deletes a route together with its source address, so one that comes and goes with a tunnel will not do. */
async function lastingAddresses(namespace: string): Promise<string[]> {
  const links = (await listLinks(namespace)).filter(({ name }) => name !== SOURCE_ADDRESS_LINK);
  return links.flatMap((link) => link.addresses.map(bareAddress));
}
