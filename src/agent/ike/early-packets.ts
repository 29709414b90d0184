/**
 * Saves the packets that a peer sends by a new child SA before our end of it is installed.
 *
 * An IKEv2 responder uses a new child SA as soon as it has answered, unless it is a rekey. The initiator needs a moment
 * for that answer, and drops what arrives meanwhile. So while an SA is being replaced, ESP with an unknown SPI is copied to
 * a neighbour that does not resolve, whose queue in the kernel holds it. Once the SA is in, the neighbour is given the
 * MAC of the veth's other end, and the copies arrive again. Replay protection drops those whose original got through.
 *
 * No packet is held back or dropped here, so a kernel that cannot do this, or an agent that dies, does no harm.
 */
import { ip } from '../../linux/ip.js';
import { readProc } from '../../linux/processes.js';
import { run, succeeds } from '../../linux/run.js';
import { versionOf } from '../../model/addresses.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';

const FAMILIES = {
  4: { family: 'ip', neighbour: '169.254.255.254' },
  6: { family: 'ip6', neighbour: 'fe80::fffe' },
} as const;
const RETURN_MAC = '02:00:00:00:ff:fe';

export interface Awaited {
  /** The addresses of the peers that are being asked for a new SA. */
  readonly peers: readonly string[];
  /** The inbound SPIs, in hex, of all the SAs that are installed. */
  readonly spis: readonly string[];
}

export class EarlyPackets {
  readonly #namespace: string;
  readonly #log: Log;
  /** Names the table, and starts the names of the veth's ends. */
  readonly #name: string;
  #set: string | undefined;

  /** `number` tells apart the daemons of one namespace. */
  constructor(namespace: string, number: number, log: Log) {
    this.#namespace = namespace;
    this.#name = `early${number}`;
    this.#log = log;
  }

  /** Takes over what was set before the agent restarted or lost the daemon, so that `set` replaces it. */
  adopt(daemonPid: number | undefined): void {
    if (daemonPid && readProc(daemonPid, 'net/dev')?.includes(`${this.#name}q:`)) this.#set = 'unknown';
  }

  /** Delivers what has been saved if the SAs have changed, and goes on saving for as long as there are `peers`. */
  async set({ peers, spis }: Awaited): Promise<void> {
    const wanted = peers.length > 0 ? JSON.stringify([peers, spis]) : undefined;
    const before = this.#set;
    if (wanted === before) return;
    this.#set = wanted;
    const [queue, back] = [`${this.#name}q`, `${this.#name}r`];
    const neighbours = Object.values(FAMILIES).map(({ neighbour }) => [neighbour, 'dev', queue]);
    const deliver = neighbours.map((each) => ['neighbour', 'replace', ...each, 'lladdr', RETURN_MAC]);
    try {
      if (!before) {
        await succeeds('ip', ['link', 'delete', queue], { namespace: this.#namespace });
        const peer = ['peer', 'name', back, 'address', RETURN_MAC, 'mtu', 0xffff];
        await ip(this.#namespace, [
          ['link', 'add', queue, 'mtu', 0xffff, 'up', 'type', 'veth', ...peer],
          ['link', 'set', back, 'up'],
          // Without a route, the kernel would resolve the packet's own destination.
          ['route', 'append', FAMILIES[4].neighbour, 'dev', queue],
        ]);
      } else {
        const hold = neighbours.map((each) => ['neighbour', 'delete', ...each]);
        await ip(this.#namespace, [...deliver, ...(wanted ? hold : [['link', 'delete', queue]])]);
      }
      await run('nft', ['-f', '-'], { namespace: this.#namespace, input: this.#rules(peers, spis, queue, back) });
    } catch (error) {
      this.#log.warn(`A packet may be lost when an SA is replaced: ${messageOf(error)}`);
    }
  }

  #rules(peers: readonly string[], spis: readonly string[], queue: string, back: string): string {
    // An SPI of 0 marks an IKE message.
    const known = `{ ${['0', ...spis.map((spi) => `0x${spi}`)].join(', ')} }`;
    const tables = ([4, 6] as const).flatMap((version) => {
      const { family, neighbour } = FAMILIES[version];
      const table = `table ${family} culvert_${this.#name}`;
      const addresses = peers.filter((peer) => versionOf(peer) === version);
      const copy = (esp: string): string =>
        `iifname != "${back}" ${family} saddr { ${addresses.join(', ')} } ${esp} dup to ${neighbour} device "${queue}";`;
      const rules = [`esp spi != ${known}`, `udp dport 4500 @th,64,32 != ${known}`].map(copy).join(' ');
      const chain = `${table} { chain copy { type filter hook prerouting priority -390; ${rules} }; }`;
      return [`add ${table}`, `delete ${table}`, ...(addresses.length > 0 ? [chain] : [])];
    });
    return `${tables.join('\n')}\n`;
  }
}
