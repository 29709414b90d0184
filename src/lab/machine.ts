/** A host of the lab: a network namespace with links to the lab's bridges, and a /run/netns of its own. */
import { existsSync, type FSWatcher, lstatSync, mkdirSync, readdirSync, rmSync, symlinkSync, watch } from 'node:fs';
import { join } from 'node:path';
import { deleteLinks, ip, listLinks } from '../linux/ip.js';
import { namespacePath } from '../linux/namespace-path.js';
import { deleteNamespace, ensureNamespace, setSysctls } from '../linux/namespaces.js';
import { terminate } from '../linux/processes.js';
import { pathOf } from '../linux/programs.js';
import { commandLine, run } from '../linux/run.js';
import { namesIn, pidIn } from './files.js';

/** The host's mounts under the folder show in the lab too, but the lab's own /run/netns is not covered. */
const ENTER = '"$1" -n --make-rprivate /run/netns && "$1" -n --rbind "$2" /run/netns && shift 2 && exec "$@"';

const machines = new Set<Machine>();

export class Machine {
  readonly name: string;
  /** From 1. */
  readonly number: number;
  readonly dir: string;
  readonly #namespaces: string;
  readonly #cables: string[] = [];
  /** The names under which the lab shows this host's namespaces. */
  readonly #shown = new Map<string, string>();
  #watcher: FSWatcher | undefined;

  constructor(name: string, number: number, dir: string) {
    this.name = name;
    this.number = number;
    this.dir = dir;
    this.#namespaces = join(dir, 'netns');
    mkdirSync(this.#namespaces, { recursive: true });
  }

  /** Gives it `eth0`, `eth1` and so on, one on each of `bridges`. */
  async build(bridges: readonly string[]): Promise<void> {
    await ensureNamespace(this.name);
    await setSysctls(this.name, { 'ipv4/conf/all/arp_ignore': 1, 'ipv6/conf/default/disable_ipv6': 1 });
    this.#cables.push(...bridges.map((_, index) => `host${this.number}-eth${index}`));
    await ip(
      undefined,
      this.#cables.flatMap((cable, index) => [
        [
          'link',
          'add',
          cable,
          'master',
          bridges[index] ?? '',
          'type',
          'veth',
          'peer',
          'name',
          `eth${index}`,
          'netns',
          this.name,
        ],
        ['link', 'set', cable, 'addrgenmode', 'none'],
        ['link', 'set', cable, 'up'],
      ]),
    );
    await ip(
      this.name,
      ['lo', ...bridges.map((_, index) => `eth${index}`)].map((device) => ['link', 'set', device, 'up']),
    );
    await run('mount', ['-n', '-t', 'tmpfs', '--make-shared', 'tmpfs', this.#namespaces]);
    machines.add(this);
    this.#watcher = watch(this.#namespaces, () => Machine.#showAll());
  }

  /** The lab's end of the host's link `eth<index>`. */
  cable(index: number): string {
    return this.#cables[index] ?? '';
  }

  /** Pulls out every cable, or puts them back. */
  setConnected(connected: boolean): Promise<void> {
    return ip(
      undefined,
      this.#cables.map((cable) => ['link', 'set', cable, connected ? 'up' : 'down']),
    );
  }

  command(argv: readonly string[]): [string, string[]] {
    const enter = [pathOf('sh'), '-c', ENTER, 'sh', pathOf('mount'), this.#namespaces];
    return commandLine('unshare', ['--mount', '--propagation=unchanged', ...enter, ...argv], this.name);
  }

  /** The namespaces that have been made on this host. */
  namespaces(): string[] {
    return readdirSync(this.#namespaces).sort();
  }

  /** A name by which the lab can enter one of them. */
  labNameOf(namespace: string): string | undefined {
    Machine.#showAll();
    return this.#shown.get(namespace);
  }

  /** The processes that the agent has left to run by themselves. */
  daemonPids(): number[] {
    const routers = join(this.dir, 'state', 'routers');
    const files = namesIn(routers).flatMap((id) =>
      [
        ...namesIn(join(routers, id)).flatMap((name) => (/^ike(-\d+)?$/.test(name) ? `${name}/charon.pid` : [])),
        'bgp/bird.pid',
        'vrrp/keepalived.child',
        'vrrp/keepalived.pid',
      ].map((file) => join(routers, id, file)),
    );
    return files.flatMap((file) => pidIn(file) ?? []);
  }

  /** Ends the host's daemons and removes its namespaces. As after a power cut, only its files remain. */
  async powerOff(): Promise<void> {
    await Promise.all(this.daemonPids().map((pid) => terminate(pid, 0)));
    for (const name of this.namespaces()) {
      // The TCP connections of a BIRD that was killed would keep the namespace, and so its links, for minutes.
      const hadBird = existsSync(join(this.dir, 'state/routers', name.replace(/^\w+-/, ''), 'bgp'));
      const inside = hadBird && this.labNameOf(name);
      if (inside)
        await deleteLinks(
          inside,
          (await listLinks(inside)).filter((link) => /^[qv][gr]/.test(link.name)),
        );
      await run('umount', ['-n', '--lazy', '--quiet', join(this.#namespaces, name)]).catch(() => undefined);
      rmSync(join(this.#namespaces, name), { force: true });
    }
    this.#show();
  }

  async destroy(): Promise<void> {
    if (!this.#watcher) return;
    this.#watcher.close();
    machines.delete(this);
    await this.powerOff();
    await run('umount', ['-n', '--lazy', this.#namespaces]);
    await ip(
      undefined,
      this.#cables.map((cable) => ['link', 'delete', cable]),
    );
    await deleteNamespace(this.name);
  }

  /** Makes two passes, because a host may free a name that an earlier host in the list is waiting for. */
  static #showAll(): void {
    for (const machine of [...machines, ...machines]) machine.#show();
  }

  /**
   * In the lab's `ip netns`, each namespace appears under its own name, or as `NAME@HOST` while another host uses that
   * name.
   */
  #show(): void {
    const present = this.namespaces();
    for (const [name, shown] of this.#shown) {
      if (present.includes(name)) continue;
      rmSync(namespacePath(shown), { force: true });
      this.#shown.delete(name);
    }
    for (const name of present) {
      const taken = lstatSync(namespacePath(name), { throwIfNoEntry: false }) !== undefined;
      const shown = this.#shown.get(name);
      if (shown && taken) continue;
      if (shown) rmSync(namespacePath(shown), { force: true });
      this.#shown.set(name, taken ? `${name}@${this.name}` : name);
      symlinkSync(join(this.#namespaces, name), namespacePath(this.#shown.get(name) ?? name));
    }
  }
}
