/** The world around a cloud: bridges, hosts and an Internet between the sites. */
import { type IpCommand, ip } from '../linux/ip.js';
import {
  deleteNamespace,
  ensureNamespace,
  NO_DUPLICATE_DETECTION,
  setForwarding,
  setSysctls,
} from '../linux/namespaces.js';
import { CommandError, run } from '../linux/run.js';
import { requireSandbox } from './sandbox.js';

export interface Attachment {
  readonly bridge: string;
  /** Each with its prefix length. */
  readonly addresses: readonly string[];
}

export interface PingResult {
  readonly sent: number;
  readonly received: number;
}

/** Unique within the process, as the kernel frees a deleted namespace's link names only some time later. */
let links = 0;

export class Topology {
  readonly #bridges: string[] = [];
  readonly #hosts: string[] = [];

  constructor() {
    requireSandbox();
  }

  async addBridges(names: readonly string[]): Promise<void> {
    this.#bridges.push(...names);
    // A bridge gets no link-local address: that would change with its ports, and the bridge should send nothing.
    await ip(
      undefined,
      names.flatMap((name) => [
        ['link', 'add', name, 'type', 'bridge', 'mcast_snooping', 0],
        ['link', 'set', name, 'addrgenmode', 'none'],
        ['link', 'set', name, 'up'],
      ]),
    );
  }

  /** A namespace with `eth0`, `eth1` and so on, and default routes through `gateways`. */
  async addHost(name: string, attachments: readonly Attachment[], gateways: readonly string[] = []): Promise<void> {
    this.#hosts.push(name);
    await ensureNamespace(name);
    await setSysctls(name, {
      ...NO_DUPLICATE_DETECTION,
      'ipv4/conf/all/rp_filter': 0,
      'ipv4/conf/default/rp_filter': 0,
    });
    const outside: IpCommand[] = [];
    const inside: IpCommand[] = [['link', 'set', 'lo', 'up']];
    for (const [index, { bridge, addresses }] of attachments.entries()) {
      const device = `eth${index}`;
      const outer = `v${process.pid}-${++links}`;
      outside.push([
        'link',
        'add',
        outer,
        'master',
        bridge,
        'up',
        'type',
        'veth',
        'peer',
        'name',
        device,
        'netns',
        name,
      ]);
      inside.push(...addresses.map((address) => ['address', 'add', address, 'dev', device]), [
        'link',
        'set',
        device,
        'up',
      ]);
    }
    await ip(undefined, outside);
    await ip(name, [...inside, ...gateways.map((gateway) => ['route', 'add', 'default', 'via', gateway])]);
  }

  async addRouter(name: string, attachments: readonly Attachment[], gateways: readonly string[] = []): Promise<void> {
    await this.addHost(name, attachments, gateways);
    await setForwarding(name, true);
  }

  async remove(): Promise<void> {
    for (const name of this.#hosts.splice(0)) await deleteNamespace(name);
    await ip(
      undefined,
      this.#bridges.splice(0).map((name) => ['link', 'delete', name]),
    );
  }
}

/**
 * Gives every reply `waitSeconds` to arrive. That takes a process for each request: once ping has had one reply, it
 * waits only two round trips for the others.
 */
export async function ping(namespace: string, address: string, count = 3, waitSeconds = 1): Promise<PingResult> {
  const one = (): Promise<string> =>
    run('ping', ['-n', '-q', '-c', '1', '-W', `${waitSeconds}`, address], { namespace }).catch((error) => {
      if (error instanceof CommandError) return error.stdout;
      throw error;
    });
  const results = (await Promise.all(Array.from({ length: count }, one))).map(parsePing);
  const total = (key: keyof PingResult): number => results.reduce((sum, result) => sum + result[key], 0);
  return { sent: total('sent'), received: total('received') };
}

/** A ping that found no route prints no summary, and sent nothing. */
export function parsePing(output: string): PingResult {
  const [, sent = 0, received = 0] = /(\d+) packets transmitted, (\d+) received/.exec(output) ?? [];
  return { sent: Number(sent), received: Number(received) };
}
