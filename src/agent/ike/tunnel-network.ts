/**
 * What tunnels need in the namespace beyond what their IKE daemon sets: devices of their own with the choice among
 * them, source addresses, routes, and the filter for peers that have moved. It wraps each step of the main daemon.
 *
 * The order keeps a device from carrying anything unchecked. The devices' table comes before any device and goes after
 * the last. A further daemon starts only after the main one, which must get the first TUN device.
 */
import { kernelHasXfrmInterfaces } from '../../linux/kernel.js';
import { applyTable, deleteTable, type Table } from '../../linux/nftables.js';
import { succeeds } from '../../linux/run.js';
import type { EngineName } from '../../model/engines.js';
import { down } from '../../model/status.js';
import type { NamespaceLayout } from '../datapath/datapath.js';
import { FIREWALL_TABLE } from '../firewall/rules.js';
import { DeviceDaemons } from './devices/daemons.js';
import { type DeviceTunnel, refusedDevices, withDevices, withSelectors } from './devices/device-tunnel.js';
import { deviceLinkOf, setXfrmInterfaces, type XfrmInterface } from './devices/links.js';
import { CALLER_MAPS, PORTS_TABLE, portsTable } from './devices/ports.js';
import { type Selection, Selector } from './devices/selection.js';
import { DEVICES_TABLE, devicesTable } from './devices/table.js';
import type {
  ActiveSa,
  AddressOwnership,
  DaemonContext,
  Engines,
  IkeDaemon,
  IkeResult,
  Requests,
  Tunnel,
} from './engine.js';
import { KernelPart } from './kernel-part.js';
import { MOVED_PEERS_TABLE, movedPeersTable } from './moved-peers.js';
import { pathMtus } from './path-mtu.js';
import { TABLES } from './routing-plan.js';
import { cidrsInUse, cidrsNeedingAddress, setSourceAddresses } from './source-addresses.js';
import { setTunnelRoutes, type TunnelRoutes } from './tunnel-routes.js';

const NEVER = Number.POSITIVE_INFINITY;

/** Only a yes is cached, since the operator can install the kernel module at any time. */
let hasXfrmInterfaces = false;

const unlessEmpty = <Item>(items: readonly Item[]): readonly Item[] | undefined =>
  items.length > 0 ? items : undefined;

export class TunnelNetwork {
  readonly daemons: DeviceDaemons;
  readonly #engines: Engines;
  readonly #table: KernelPart<Table>;
  readonly #ports: KernelPart<Table>;
  readonly #interfaces: KernelPart<readonly XfrmInterface[]>;
  readonly #sourceAddresses: KernelPart<readonly string[]>;
  /** `version` changes when the kernel may have dropped routes, along with a link or an address. */
  readonly #routes: KernelPart<TunnelRoutes & { readonly version: string }>;
  readonly #movedPeers: KernelPart<Table>;
  #selector = new Selector();
  #layout: NamespaceLayout | undefined;
  /** What the last step saw. Undefined before the first. */
  #activeSas: readonly ActiveSa[] | undefined;
  #withoutRoutes: ReadonlySet<string> = new Set();
  #cidrsWithAddress: readonly string[] = [];
  #movedPeersDueAt = NEVER;

  constructor(engines: Engines, context: DaemonContext) {
    const { namespace } = context;
    this.#engines = engines;
    this.daemons = new DeviceDaemons(engines, context);
    this.#table = new KernelPart('devices', context, async (table) => {
      // This table and the ports' table turn on connection tracking. After a flush of the ruleset they must not return
      // before the SNAT rule, or flows that begin in between would never be translated. With `needs` the pass fails
      // instead, and the next one sets everything in order.
      if (table) return applyTable(namespace, DEVICES_TABLE, table, { needs: FIREWALL_TABLE });
      await deleteTable(namespace, DEVICES_TABLE);
      // A daemon that was killed has left its rule.
      for (const family of ['-4', '-6'])
        await succeeds('ip', [family, 'rule', 'flush', 'table', `${TABLES.deviceDaemons}`], { namespace });
    });
    this.#ports = new KernelPart('device-ports', context, (table) =>
      table
        ? applyTable(namespace, PORTS_TABLE, table, { sets: CALLER_MAPS, needs: FIREWALL_TABLE })
        : deleteTable(namespace, PORTS_TABLE),
    );
    this.#interfaces = new KernelPart('interfaces', context, (links = []) => setXfrmInterfaces(namespace, links));
    this.#sourceAddresses = new KernelPart('stand-ins', context, (cidrs = []) => setSourceAddresses(namespace, cidrs));
    this.#routes = new KernelPart('routes', context, (routes) => setTunnelRoutes(namespace, routes));
    this.#movedPeers = new KernelPart('moved-peers', context, (table) =>
      table ? applyTable(namespace, MOVED_PEERS_TABLE, table) : deleteTable(namespace, MOVED_PEERS_TABLE),
    );
  }

  /** As `IkeDaemon.converge`, for all the gateway's daemons. */
  async converge(
    main: { readonly engine: EngineName; readonly daemon: IkeDaemon },
    layout: NamespaceLayout,
    wanted: readonly Tunnel[],
    ownership: AddressOwnership,
    requests: Requests,
  ): Promise<IkeResult> {
    const { esp } = this.#engines;
    if (esp === 'kernel' && withDevices(wanted).length > 0) hasXfrmInterfaces ||= await kernelHasXfrmInterfaces();
    const refused = refusedDevices(wanted, { esp, xfrmInterfaces: hasXfrmInterfaces });
    const tunnels = wanted.filter(({ connection }) => !refused.has(connection.id));
    const devices = withDevices(tunnels);
    const withDaemons = esp === 'userspace' ? devices : [];
    const verify = requests.verify || layout !== this.#layout;
    if (verify)
      for (const part of [this.#table, this.#ports, this.#interfaces, this.#sourceAddresses, this.#routes])
        part.forget();
    if (requests.verify) this.#movedPeers.forget();
    this.#layout = layout;
    this.#withoutRoutes = requests.withoutRoutes ?? new Set();

    await this.#prepare(main.engine, layout, tunnels, devices, withDaemons);
    const shared = esp === 'userspace' ? tunnels.filter(({ connection }) => connection.device === undefined) : tunnels;
    const seen = merge([
      await main.daemon.converge(layout, shared.map(withSelectors), ownership, requests),
      ...(await this.daemons.converge(layout, withDaemons.map(withSelectors), ownership, { ...requests, verify })),
    ]);
    this.#activeSas = seen.activeSas;

    await this.#setRoutes(layout, tunnels, devices, seen, await this.#setSourceAddresses(tunnels));
    const chosen = devices.length > 0 ? await this.#choose(layout, tunnels, seen) : seen;
    const recheckInMs = Math.min(chosen.recheckInMs, await this.#watchPeers(tunnels, seen.activeSas));
    const states = new Map([...chosen.states, ...refused]);
    return { states, snapshots: chosen.snapshots, activeSas: seen.activeSas, recheckInMs };
  }

  /** Call it after the main daemon has stopped. Removing nothing succeeds. */
  async remove(): Promise<void> {
    if (await this.#table.mayExist()) await this.daemons.keepOnly([]);
    for (const part of [
      this.#interfaces,
      this.#routes,
      this.#sourceAddresses,
      this.#movedPeers,
      this.#ports,
      this.#table,
    ])
      await part.set(undefined);
    [this.#selector, this.#activeSas, this.#cidrsWithAddress] = [new Selector(), undefined, []];
    this.#movedPeersDueAt = NEVER;
  }

  /** Removes the devices that are gone, and makes what the daemons need for their next step. */
  async #prepare(
    engine: EngineName,
    layout: NamespaceLayout,
    tunnels: readonly Tunnel[],
    devices: readonly DeviceTunnel[],
    withDaemons: readonly DeviceTunnel[],
  ): Promise<void> {
    const hadDevices = await this.#table.mayExist();
    if (hadDevices || devices.length > 0) await this.daemons.keepOnly(withDaemons.map(({ device }) => device));
    // An earlier agent's table stays until the SAs are known, or traffic would go to a preferred tunnel that is down.
    if (devices.length > 0 && (this.#activeSas || !hadDevices))
      await this.#table.set(devicesTable(layout, this.#select(tunnels)));
    await this.#ports.set(withDaemons.length > 0 ? portsTable(withDaemons) : undefined);
    const interfaces =
      this.#engines.esp === 'kernel' ? devices.map((tunnel) => ({ ...deviceLinkOf(tunnel, layout), engine })) : [];
    await this.#interfaces.set(unlessEmpty(interfaces));
    if (devices.length === 0) await this.#table.set(undefined);
    await this.#setSourceAddresses(tunnels);
  }

  async #setSourceAddresses(tunnels: readonly Tunnel[]): Promise<readonly string[]> {
    const needed = cidrsNeedingAddress(tunnels, this.#engines.esp);
    const former = this.#cidrsWithAddress.filter((cidr) => !needed.includes(cidr));
    this.#cidrsWithAddress = [...needed, ...cidrsInUse(former, this.#activeSas ?? [])].sort();
    await this.#sourceAddresses.set(unlessEmpty(this.#cidrsWithAddress));
    return this.#cidrsWithAddress;
  }

  #setRoutes(
    layout: NamespaceLayout,
    tunnels: readonly Tunnel[],
    withDevice: readonly DeviceTunnel[],
    { snapshots }: IkeResult,
    cidrsWithAddress: readonly string[],
  ): Promise<void> {
    const devices = withDevice.map(({ device, connection: { traffic } }) => ({ device, traffic }));
    const mtus = pathMtus(layout, tunnels, snapshots);
    const needed = devices.length + mtus.length + (layout.behindRouter?.length ?? 0) > 0;
    const version = `${this.daemons.linksVersion} ${cidrsWithAddress}`;
    return this.#routes.set(needed ? { layout, devices, pathMtus: mtus, version } : undefined);
  }

  /** Sends traffic to the tunnels that are up now, and adds to the result which of them wait behind another. */
  async #choose(layout: NamespaceLayout, tunnels: readonly Tunnel[], seen: Required<IkeResult>): Promise<IkeResult> {
    const selection = this.#select(tunnels);
    await this.#table.set(devicesTable(layout, selection));
    const shadowed = [...selection.shadowed].filter((id) => seen.states.get(id)?.status === 'ACTIVE');
    return {
      states: new Map([...seen.states, ...shadowed.map((id) => [id, down('shadowed')] as const)]),
      snapshots: new Map(
        [...seen.snapshots].map(([id, each]) => [id, { ...each, standby: selection.standby.has(id) }]),
      ),
      recheckInMs: Math.min(seen.recheckInMs, selection.recheckInMs),
    };
  }

  #select(tunnels: readonly Tunnel[]): Selection {
    const usable = (this.#activeSas ?? []).filter(({ connectionId }) => !this.#withoutRoutes.has(connectionId));
    return this.#selector.select(tunnels, usable, performance.now());
  }

  /** Returns the time until the table is due to be changed. */
  async #watchPeers(tunnels: readonly Tunnel[], activeSas: readonly ActiveSa[]): Promise<number> {
    const wanted = this.#engines.esp === 'userspace' ? movedPeersTable(tunnels, activeSas) : undefined;
    if (wanted && !(await this.#movedPeers.has(wanted.table))) {
      const now = performance.now();
      this.#movedPeersDueAt = Math.min(this.#movedPeersDueAt, now + wanted.delayMs);
      if (this.#movedPeersDueAt > now) return this.#movedPeersDueAt - now;
    }
    this.#movedPeersDueAt = NEVER;
    await this.#movedPeers.set(wanted?.table);
    return NEVER;
  }
}

function merge(results: readonly IkeResult[]): Required<IkeResult> {
  return {
    states: new Map(results.flatMap(({ states }) => [...states])),
    snapshots: new Map(results.flatMap(({ snapshots }) => [...snapshots])),
    activeSas: results.flatMap(({ activeSas = [] }) => activeSas),
    recheckInMs: Math.min(...results.map(({ recheckInMs }) => recheckInMs)),
  };
}
