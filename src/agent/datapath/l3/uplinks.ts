/**
 * Which of the host's bridges reach their physical network. A router's veth keeps its carrier when the host's cable
 * is pulled, so keepalived cannot see that from inside the namespace.
 */
import type { PortSpec } from '../../../contract/routing-spec.js';
import { groupBy } from '../../../runtime/group-by.js';
import { type BridgePort, isRouterPort, listBridgePorts } from './bridge-ports.js';
import { HostMonitor } from './host-monitor.js';

/** How long a listing is kept, in case an event was missed. */
const CACHE_MS = 5000;

export class Uplinks {
  readonly #monitor = new HostMonitor<() => void>('link', (line) => this.#onLink(line));
  #known: { readonly at: number; readonly bridges: Promise<ReadonlySet<string>> } | undefined;

  /** The bridges that have a working uplink. From now on `onChange` is called when that may have changed. */
  connected(routerId: string, onChange: () => void): Promise<ReadonlySet<string>> {
    const watched = this.#monitor.listeners.size > 0;
    this.#monitor.add(routerId, onChange);
    if (!watched || !this.#known || performance.now() - this.#known.at > CACHE_MS) {
      const bridges = listBridgePorts().then(connectedBridges);
      this.#known = { at: performance.now(), bridges };
      // A cached failure would fail every HA router of the host until it expires.
      bridges.catch(() => {
        if (this.#known?.bridges === bridges) this.#known = undefined;
      });
    }
    return this.#known.bridges;
  }

  forget(routerId: string): void {
    this.#monitor.delete(routerId);
  }

  #onLink(line: string): void {
    if (isRouterPort(/\d+: (\S+)/.exec(line)?.[1] ?? '')) return;
    this.#known = undefined;
    for (const onChange of this.#monitor.listeners.values()) onChange();
  }
}

/** Machines and containers may be on a bridge too. Their ports count as uplinks only where it has no other kind. */
function connectedBridges(ports: readonly BridgePort[]): Set<string> {
  const others = ports.filter(({ name }) => !isRouterPort(name));
  const connected = [...groupBy(others, ({ bridge }) => bridge)].filter(([, all]) => {
    const physical = all.filter(({ kind }) => kind !== 'veth' && kind !== 'tun');
    return (physical.length > 0 ? physical : all).some(({ state }) => state === 'forwarding');
  });
  return new Set(connected.map(([bridge]) => bridge));
}

/**
 * A host's VRRP priority, if it has no uplink for the ports in `cutOff`. Losing the gateway weighs more than losing
 * some of the inside networks, and less than losing all of them, which leaves nothing to route.
 */
export function priorityOf(ports: readonly PortSpec[], cutOff: readonly PortSpec[]): number {
  const inside = (some: readonly PortSpec[]): number => some.filter(({ role }) => role === 'interface').length;
  const lost = inside(cutOff);
  const forInside = lost > 0 && lost === inside(ports) ? 50 : Math.min(lost, 39);
  return 100 - forInside - (cutOff.some(({ role }) => role === 'gateway') ? 40 : 0);
}
