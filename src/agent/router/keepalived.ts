/**
 * The election of an HA router's primary. keepalived itself gives the primary its addresses and routes, so a
 * takeover needs no server, and a primary outlives its agent. It writes each new state to a file, which wakes the agent.
 */
import { constants, type FSWatcher, watch } from 'node:fs';
import { type FileHandle, open, readFile, rm, writeFile } from 'node:fs/promises';
import type { DesiredHa, DesiredRouting } from '../../contract/desired.js';
import { Detached } from '../../linux/detached.js';
import { type Link, listLinks } from '../../linux/ip.js';
import { haLink } from '../../model/ha-link.js';
import { unlessMissing } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { waitFor } from '../../runtime/wait.js';
import type { Election } from '../hosts/host.js';
import { addressesOf } from './links.js';
import { haInterfaceOf, interfaceOf } from './namespace.js';
import { routeTable } from './routes.js';

/** An adopted process is no child of ours, so its end is found only by looking. */
const LOOK_EVERY_MS = 1000;
const START_TIMEOUT_MS = 30_000;
const GRACE_MS = 3000;

const ARGUMENTS = [
  ...['--dont-fork', '--log-console', '--no-syslog', '--vrrp', '--use-file=/run/keepalived.conf'],
  ...['--pid=/run/keepalived.parent', '--vrrp_pid=/run/keepalived.child'],
];

/** One write, so a reader sees the old state or the new. The script's pid tells one occasion from the next. */
const NOTIFY = 'printf "%-8s %-10s" "$4" $$ 1<>"/run/keepalived.$1"\n';

/**
 * A host stands for election only while an agent holds the lease open: without one it may lack the guard of a newer
 * connection, and would start no tunnel. A host whose gateway cannot be plugged gives way even as primary.
 */
const CHECK = `read -r fit holder </run/keepalived.lease && [ "$fit" = fit ] || exit 1
[ "$holder" -ef /run/keepalived.lease ] || { read -r state _ </run/keepalived.state; [ "$state" = MASTER ]; }
`;

export interface ElectionHome {
  readonly routerId: string;
  readonly folder: string;
  readonly namespace: string;
  readonly advertMs: number;
  readonly log: Log;
  readonly onEvent: () => void;
}

export class Keepalived {
  readonly #home: ElectionHome;
  readonly #process: Detached;
  #loaded: string | undefined;
  #lease: { readonly file: FileHandle; fit?: boolean } | undefined;
  #election: Election | undefined;
  #watching: { readonly files: FSWatcher; readonly timer: NodeJS.Timeout } | undefined;

  constructor(home: ElectionHome) {
    this.#home = home;
    this.#process = new Detached('keepalived', home.folder, home.namespace);
  }

  /** Starts, adopts or reloads the daemon, and gives this host's part. `links` are checked if they are given. */
  async converge(
    routing: DesiredRouting,
    ha: DesiredHa,
    links: readonly Link[] | undefined,
    fit: boolean,
  ): Promise<Election> {
    const settings = settingsFile(this.#home, routing, ha);
    const reload = settings !== this.#loaded;
    if (reload) await this.#process.configure(settings);
    await this.#stand(fit);
    if (!(await this.#process.isRunning()) || (!reload && links && (await this.#hasLostAddresses(routing, links)))) {
      await this.#start();
    } else if (reload) {
      await this.#process.signal('SIGHUP');
    }
    this.#loaded = settings;
    this.#watch();
    const term = (await this.#read('state')) + (await this.#read('rival'));
    if (!links && term === this.#election?.term) return this.#election;
    // Scripts that run at once may write in either order, so the address decides.
    const primary = this.#holdsToken(await listLinks(this.#home.namespace));
    this.#election = { state: primary ? 'primary' : 'backup', term };
    return this.#election;
  }

  /** A primary that is stopped says so, and the backup takes over at once. */
  async remove(): Promise<void> {
    this.detach();
    await this.#process.terminate(GRACE_MS);
    await rm(this.#home.folder, { recursive: true, force: true });
  }

  detach(): void {
    this.#watching?.files.close();
    clearInterval(this.#watching?.timer);
    this.#watching = undefined;
    this.#loaded = undefined;
    this.#lease?.file.close().catch(() => undefined);
    this.#lease = undefined;
  }

  async #stand(fit: boolean): Promise<void> {
    // Never truncated, so that the check does not find it empty.
    this.#lease ??= { file: await open(this.#process.file('lease'), constants.O_RDWR | constants.O_CREAT, 0o600) };
    const { file } = this.#lease;
    if (fit !== this.#lease.fit) await file.write(`${fit ? 'fit' : 'unfit'} /proc/${process.pid}/fd/${file.fd}\n`, 0);
    this.#lease.fit = fit;
  }

  #holdsToken(links: readonly Link[]): boolean {
    return addressesOf(links.find(({ name }) => name === haInterfaceOf(this.#home.routerId))).length > 1;
  }

  async #start(): Promise<void> {
    const daemon = this.#process;
    await daemon.terminate(GRACE_MS);
    for (const stale of ['state', 'rival', 'parent', 'child']) await rm(daemon.file(stale), { force: true });
    await writeFile(daemon.file('notify'), NOTIFY, { mode: 0o600 });
    await writeFile(daemon.file('check'), CHECK, { mode: 0o600 });
    const checkAlive = await daemon.launch(ARGUMENTS, {});
    // Until then, a SIGHUP would end it.
    await waitFor('keepalived to start', async () => (await checkAlive()) ?? (await this.#read('state')) !== '', {
      timeoutMs: START_TIMEOUT_MS,
    });
    this.#home.log.info('Started keepalived');
  }

  /** It does not put back an address that someone took away; starting over hands the router to the other host. */
  async #hasLostAddresses({ ports }: DesiredRouting, links: readonly Link[]): Promise<boolean> {
    const bare = ports.some((port) => {
      const link = links.find(({ name }) => name === interfaceOf(port));
      return link && port.addresses.some((address) => !addressesOf(link).includes(address));
    });
    return bare && this.#holdsToken(links) && (await this.#read('state')).startsWith('MASTER');
  }

  /** `rival` is written when a primary hears a second one, which then gives way. */
  async #read(note: 'state' | 'rival'): Promise<string> {
    return (await unlessMissing(readFile(this.#process.file(note), 'utf8'))) ?? '';
  }

  #watch(): void {
    const { folder, onEvent } = this.#home;
    const look = (): Promise<void> =>
      this.#process.isRunning().then((running) => (running ? undefined : onEvent()), onEvent);
    this.#watching ??= {
      files: watch(folder, (_, name) => /\.(state|rival)$/.test(name ?? '') && onEvent()).on('error', onEvent),
      timer: setInterval(look, LOOK_EVERY_MS),
    };
  }
}

/** Unicast between two addresses of the router's own lets every router have the same VRRP id. */
function settingsFile({ routerId, advertMs }: ElectionHome, routing: DesiredRouting, ha: DesiredHa): string {
  const { own, peer, token } = haLink(ha.index, ha.slot);
  const device = haInterfaceOf(routerId);
  const addresses = routing.ports.flatMap((port) =>
    port.addresses.map((each) => `${each} dev ${interfaceOf(port)} no_track`),
  );
  const routes = [...routeTable(routing, interfaceOf)].map(([key, hops]) => `${key} no_track ${hops.join(' ')}`);
  const block = (name: string, lines: readonly string[]): string =>
    lines.length > 0 ? `  ${name} {\n${lines.map((line) => `    ${line}\n`).join('')}  }\n` : '';
  return `global_defs {
  vrrp_version 3
  script_user root
  dynamic_interfaces
  max_auto_priority -1
  vrrp_garp_master_delay 1
  vrrp_higher_prio_send_advert true
}
vrrp_script fit {
  script "/bin/sh /run/keepalived.check"
  interval 1
  timeout 30
}
vrrp_instance router {
  state BACKUP
  nopreempt
  interface ${device}
  virtual_router_id 1
  advert_int ${Math.min(advertMs / 1000, 40).toFixed(2)}
  notify "/bin/sh /run/keepalived.notify state"
  notify_master_rx_lower_pri "/bin/sh /run/keepalived.notify rival"
  unicast_src_ip ${own}
${block('track_script', ['fit'])}${block('unicast_peer', [peer])}${block('virtual_ipaddress', [`${token}/32 dev ${device}`])}${block('virtual_ipaddress_excluded', addresses)}${block('virtual_routes', routes)}}
`;
}
