/**
 * Keeps a router that is not HA from running on two hosts. A host goes on running its routers when its agent stops,
 * so the host that is given one of them first probes its addresses, and waits for as long as they are answered.
 *
 * The former host may also have been cut off, and come back later. The bridge then sees the router's MAC behind its
 * uplink. If a probe confirms that, this host gives the addresses up and waits again, since the other host may
 * have no agent that could do so.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { GatewaySpec } from '../../../contract/gateway-spec.js';
import { type PortSpec, physicalNetworkOf } from '../../../contract/routing-spec.js';
import { deleteLinks, ip, type Link, listLinks } from '../../../linux/ip.js';
import { deleteNamespace, namespaceExists } from '../../../linux/namespaces.js';
import { type Down, down } from '../../../model/status.js';
import { messageOf } from '../../../runtime/failure.js';
import type { Log } from '../../../runtime/log.js';
import { createVeth, prepareNamespace, removeNamespace, vethOf } from '../links.js';
import { announce, probe, probeMac } from './address-probe.js';
import { isRouterPort } from './bridge-ports.js';
import { type Bridges, plugCommand } from './bridges.js';
import { HostMonitor } from './host-monitor.js';
import { interfaceOf, isVeth } from './namespace.js';

/** `misses` unanswered probes in a row free the addresses. A kernel on the same network answers within 2 ms. */
const QUICK = { everyMs: 5, misses: 2 };
/** In a planned move the former host releases the addresses within this time, and the status need not mention it. */
const HANDOVER_MS = 1000;
/** A wait may last for days, so it takes several lost answers in a row to end it. */
const SLOW = { everyMs: 250, misses: 4 };
/** Each probe starts a program, so the probes are spaced out when many routers wait. */
const MS_PER_WAITING_ROUTER = 25;
const RECHECK_AFTER_MS = 1000;

const PORT_NOT_READY = down('negotiating', "The router's host is waiting for its bridge to pass traffic.");

function heldElsewhere(address: string): Down {
  return down(
    'agent_unreachable',
    `The router's former host still answers for ${address}, so the new one waits for it to stop; tell the operator.`,
  );
}

/** What the claims of one host share. */
export class Claims {
  readonly waiting: Set<AddressClaim> = new Set();
  /** Has a listener for each MAC, which is called when a bridge learns that MAC on a port that is not a router's. */
  readonly learnedMacs: HostMonitor<() => void> = new HostMonitor('neigh', (line) => {
    const [, port, mac] = /^dev (\S+) lladdr (\S+)/.exec(line) ?? [];
    if (port && mac && !isRouterPort(port)) this.learnedMacs.listeners.get(mac)?.();
  });
}

export interface ClaimContext {
  readonly namespace: string;
  readonly bridges: Bridges;
  readonly claims: Claims;
  readonly log: Log;
  readonly onEvent: () => void;
}

interface Wait {
  readonly obstacle: Down;
  readonly ports: readonly PortSpec[];
  readonly stop: AbortController;
  ended: boolean;
}

export class AddressClaim {
  readonly #context: ClaimContext;
  #wait: Wait | undefined;
  /** Set while this host has the addresses. */
  #held: readonly PortSpec[] | undefined;
  #recheckTimer: NodeJS.Timeout | undefined;
  #recheck = false;
  #recheckedAt = Number.NEGATIVE_INFINITY;

  constructor(context: ClaimContext) {
    this.#context = context;
  }

  /**
   * Why the router may not have its addresses, if it may not. `changed` says that its links may not be as they were.
   */
  async obstacle({ epoch, routing }: GatewaySpec, changed: boolean): Promise<Down | undefined> {
    // In its first epoch a router has had no other host. Only a physical network reaches one.
    const ports = epoch > 1 && !routing.ha ? routing.ports.filter((port) => physicalNetworkOf(port) !== null) : [];
    if (ports.length === 0) return void this.stop();
    if (this.#wait && !this.#wait.ended && !changed) return this.#wait.obstacle;
    if (this.#held && !changed && !this.#recheck) return undefined;

    const { namespace, log } = this.#context;
    const [wait, recheck] = [this.#wait, this.#recheck];
    const links = (await namespaceExists(namespace)) ? (await listLinks(namespace)).filter(isVeth) : [];
    let obstacle: Down | undefined;
    if (links.some(({ addresses }) => addresses.length > 0)) {
      this.#recheck = false;
      obstacle = recheck ? await this.#probeWhileHolding(ports, links) : undefined;
      if (obstacle) {
        await deleteLinks(namespace, links);
        await this.#attach(ports, []);
      }
    } else {
      const attached = await this.#attach(ports, links);
      obstacle = wait && !wait.ended ? wait.obstacle : await this.#probeBriefly(attached);
    }
    if (obstacle && obstacle.detail !== wait?.obstacle.detail) log.warn(obstacle.detail);
    if (wait && !obstacle) log.info("No other host answers for the router's addresses, so this one takes them");
    if (obstacle) this.#startWaiting(obstacle, ports);
    else this.#hold(ports);
    return obstacle;
  }

  stop(): void {
    this.#stopWaiting();
    this.#listenFor([]);
    this.#held = undefined;
    this.#recheck = false;
    clearTimeout(this.#recheckTimer);
    this.#recheckTimer = undefined;
  }

  /** Gives the router its links, with other MACs and no address. One that cannot be attached is left out. */
  async #attach(ports: readonly PortSpec[], links: readonly Link[]): Promise<PortSpec[]> {
    const { namespace, bridges } = this.#context;
    await prepareNamespace(namespace);
    const attached: PortSpec[] = [];
    const inside = [['link', 'set', 'lo', 'up']];
    const attach = async (port: PortSpec): Promise<void> => {
      const wanted = vethOf(port, interfaceOf(port));
      const link = links.find(({ name }) => name === wanted.inner);
      await bridges.withBridge(port, (bridge) =>
        ip(bridge.namespace, [...(link ? [] : [createVeth(wanted, namespace)]), plugCommand(wanted.outer, bridge)]),
      );
      if (!link?.up || link.mac === port.mac_address) {
        inside.push(...[['down'], ['address', probeMac()], ['up']].map((set) => ['link', 'set', wanted.inner, ...set]));
      }
      attached.push(port);
    };
    // Building the router meets the same failure, and reports it.
    await Promise.allSettled(ports.map(attach));
    await ip(namespace, inside);
    return attached;
  }

  async #probeBriefly(ports: readonly PortSpec[]): Promise<Down | undefined> {
    if (ports.length === 0) return undefined;
    const deadline = performance.now() + HANDOVER_MS;
    const veths = ports.map((port) => ({ ...port, ...vethOf(port, interfaceOf(port)) }));
    for (;;) {
      const states = (await this.#context.bridges.portsOnPath(veths)).map(({ state }) => state);
      if (states.every((state) => state === 'forwarding')) break;
      // The spanning tree protocol holds a new port back for a while. A bridge that is down is not waited for.
      if (states.some((state) => state === 'listening' || state === 'learning')) return PORT_NOT_READY;
      if (performance.now() > deadline) break;
      await sleep(QUICK.everyMs);
    }
    const answered = await lastAnswer(this.#context.namespace, ports, deadline).catch((error) => {
      if (!messageOf(error).includes('"use"')) throw error;
      this.#context.log.warn(
        "This iproute2 is too old to probe the router's addresses, so they are taken without a probe",
      );
      return undefined;
    });
    return answered === undefined ? undefined : heldElsewhere(answered);
  }

  /** A macvlan's frames leave by the router's link without being heard by the router, so only another host answers. */
  async #probeWhileHolding(all: readonly PortSpec[], links: readonly Link[]): Promise<Down | undefined> {
    const { namespace, log } = this.#context;
    const ports = all.filter((port) => links.some(({ name, up }) => up && name === interfaceOf(port)));
    const devices = ports.map(interfaceOf);
    const prober = probeNamespaceOf(namespace);
    this.#recheckedAt = performance.now();
    try {
      await removeNamespace(prober, isVeth);
      await prepareNamespace(prober);
      await ip(
        namespace,
        devices.map((name) => ['link', 'add', 'link', name, 'name', name, 'netns', prober, 'type', 'macvlan']),
      );
      await ip(
        prober,
        ['lo', ...devices].map((name) => ['link', 'set', name, 'up']),
      );
      const answered = await lastAnswer(prober, ports, 0);
      if (answered) return heldElsewhere(answered);
    } catch (error) {
      log.warn(`Could not probe the router's addresses: ${messageOf(error)}`);
    } finally {
      await removeNamespace(prober, isVeth);
    }
    // The other host no longer answers, but the switches may still send the router's traffic towards it.
    await announce(namespace, ports);
    return undefined;
  }

  #hold(ports: readonly PortSpec[]): void {
    this.#stopWaiting();
    this.#listenFor(ports);
    this.#held = ports;
  }

  #listenFor(ports: readonly PortSpec[]): void {
    const { claims, onEvent } = this.#context;
    const recheck = (): void => {
      this.#recheckTimer = undefined;
      this.#recheck = true;
      onEvent();
    };
    const onLearned = (): void => {
      this.#recheckTimer ??= setTimeout(recheck, Math.max(this.#recheckedAt + RECHECK_AFTER_MS - performance.now(), 0));
    };
    const macs = ports.map((port) => port.mac_address);
    for (const mac of macs) claims.learnedMacs.add(mac, onLearned);
    for (const { mac_address } of this.#held ?? [])
      if (!macs.includes(mac_address)) claims.learnedMacs.delete(mac_address);
  }

  #startWaiting(obstacle: Down, ports: readonly PortSpec[]): void {
    this.stop();
    const wait: Wait = { obstacle, ports, stop: new AbortController(), ended: false };
    this.#wait = wait;
    this.#context.claims.waiting.add(this);
    // A probe that fails ends the wait too. The next `set` probes again, and reports the failure if it lasts.
    void this.#untilUnanswered(wait)
      .catch(() => undefined)
      .then(() => {
        wait.ended = true;
        if (!wait.stop.signal.aborted) this.#context.onEvent();
      });
  }

  #stopWaiting(): void {
    this.#wait?.stop.abort();
    this.#wait = undefined;
    this.#context.claims.waiting.delete(this);
  }

  async #untilUnanswered({ ports, stop: { signal } }: Wait): Promise<void> {
    const { namespace, claims } = this.#context;
    const present = (await listLinks(namespace)).filter(({ up }) => up).map(({ name }) => name);
    const attached = ports.filter((port) => present.includes(interfaceOf(port)));
    for (let misses = 0; misses < SLOW.misses; ) {
      const everyMs = Math.max(SLOW.everyMs, claims.waiting.size * MS_PER_WAITING_ROUTER);
      // Two hosts that have given way to each other must not come back at the same moment.
      await sleep(everyMs * (0.5 + Math.random()), undefined, { signal });
      misses = (await probe(namespace, attached)) ? 0 : misses + 1;
    }
  }
}

/** An agent that was killed during a probe leaves its namespace behind. */
export function removeProbe(namespace: string): Promise<void> {
  return deleteNamespace(probeNamespaceOf(namespace));
}

function probeNamespaceOf(namespace: string): string {
  return namespace.replace('qrouter-', 'qprobe-');
}

/**
 * Returns undefined as soon as the addresses go unanswered, or else an address that is still answered after `deadline`.
 */
async function lastAnswer(
  namespace: string,
  ports: readonly PortSpec[],
  deadline: number,
): Promise<string | undefined> {
  await probe(namespace, ports);
  for (let misses = 0; misses < QUICK.misses; ) {
    await sleep(QUICK.everyMs);
    const answered = await probe(namespace, ports);
    if (answered && performance.now() > deadline) return answered;
    misses = answered ? 0 : misses + 1;
  }
  return undefined;
}
