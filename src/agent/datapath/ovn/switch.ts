/** This host's Open vSwitch: which chassis it is, and the ports that gateways have on its integration bridge. */
import { parseBridgeMappings } from '../../../contract/chassis.js';
import { Batcher } from '../../../runtime/batcher.js';
import type { Log } from '../../../runtime/log.js';
import { OvsdbClient, type OvsdbEndpoint } from '../../../wire/ovsdb/client.js';
import { OvsdbRefusal } from '../../../wire/ovsdb/errors.js';
import { map, namedUuid, type Operation, type Row, uuid } from '../../../wire/ovsdb/values.js';

const ROUTER_KEY = 'culvert:router';
const READY_TIMEOUT_MS = 5000;

export interface SwitchPort {
  readonly name: string;
  /** The id of the logical port. */
  readonly id: string;
  readonly mac: string;
}

export class LocalSwitch {
  readonly client: OvsdbClient;
  /** By router, and then by `<table> <name>`. */
  readonly #owned = new Map<string, Map<string, Row>>();
  /** Changes are batched, because ovs-vswitchd and ovn-controller go through all their ports after each transaction. */
  readonly #changes = new Batcher<Operation>(
    (operations) => this.client.transact(operations),
    (error) => error instanceof OvsdbRefusal,
  );
  readonly #watchers = new Map<string, () => void>();

  constructor(endpoint: OvsdbEndpoint, log: Log) {
    this.client = new OvsdbClient({
      ...endpoint,
      database: 'Open_vSwitch',
      log,
      // It is on this host, so reconnecting often costs nothing.
      maxBackoffMs: 1000,
      monitor: {
        Open_vSwitch: { columns: ['external_ids'] },
        Bridge: { columns: ['name', 'datapath_type'] },
        Port: { columns: ['name', 'external_ids'] },
        Interface: { columns: ['name', 'external_ids'] },
      },
    });
    this.client.onChange((changes) => {
      // A row that is replaced may be announced before the one that it replaces is gone.
      const routers = [
        ...changes.map(({ table, before }) => this.#index(table, before, false)),
        ...changes.map(({ table, after }) => this.#index(table, after, true)),
      ];
      for (const router of new Set(routers)) this.#watchers.get(router ?? '')?.();
    });
  }

  get chassisName(): string | undefined {
    return this.#settings['system-id'];
  }

  get bridgeMappings(): Record<string, string> {
    return parseBridgeMappings(this.#settings['ovn-bridge-mappings']);
  }

  get inUserSpace(): boolean {
    return this.#bridge().text('datapath_type') === 'netdev';
  }

  ready(): Promise<void> {
    return this.client.ready(READY_TIMEOUT_MS);
  }

  watch(routerId: string, onChange: () => void): () => void {
    this.#watchers.set(routerId, onChange);
    return () => void (this.#watchers.get(routerId) === onChange && this.#watchers.delete(routerId));
  }

  /** Whether ovn-controller has bound the port here, and has put in its flows. */
  isInstalled(routerId: string, portId: string): boolean {
    return this.#interfaceOf(routerId, portId)?.map('external_ids')['ovn-installed'] === 'true';
  }

  /** What the port is called here. One that was adopted keeps the name that it had. */
  nameOf(routerId: string, portId: string): string | undefined {
    return this.#interfaceOf(routerId, portId)?.text('name');
  }

  /** Marks the ports of these names as the router's, if they exist and belong to no router yet. */
  async adopt(routerId: string, names: readonly string[]): Promise<void> {
    const operations = ['Port', 'Interface'].flatMap((table) =>
      [...this.client.rows(table).values()]
        .filter((row) => names.includes(row.text('name') ?? '') && !row.map('external_ids')[ROUTER_KEY])
        .map(
          (row): Operation => ({
            op: 'mutate',
            table,
            where: [['_uuid', '==', uuid(row.uuid)]],
            mutations: [['external_ids', 'insert', map({ [ROUTER_KEY]: routerId })]],
          }),
        ),
    );
    await this.#changes.run(operations);
  }

  /** Leaves the router with exactly these ports. */
  async setPorts(routerId: string, wanted: readonly SwitchPort[]): Promise<void> {
    const owned = this.#owned.get(routerId) ?? new Map<string, Row>();
    const present = wanted.filter(({ id }) => this.#interfaceOf(routerId, id));
    const operations: Operation[] = [];
    for (const [key, row] of owned) {
      if (!key.startsWith('Port ') || present.some(({ id }) => this.nameOf(routerId, id) === row.text('name')))
        continue;
      const self = uuid(row.uuid);
      operations.push({
        op: 'mutate',
        table: 'Bridge',
        where: [['ports', 'includes', self]],
        mutations: [['ports', 'delete', self]],
      });
    }
    for (const { name, id, mac } of wanted.filter((port) => !present.includes(port))) {
      const tag = { [ROUTER_KEY]: routerId };
      const keys = { ...tag, 'iface-id': id, 'attached-mac': mac, 'iface-status': 'active' };
      const suffix = id.replaceAll('-', '');
      const [face, port] = [`face${suffix}`, `port${suffix}`];
      operations.push(
        { op: 'insert', table: 'Interface', 'uuid-name': face, row: { name, external_ids: map(keys) } },
        {
          op: 'insert',
          table: 'Port',
          'uuid-name': port,
          row: { name, interfaces: namedUuid(face), external_ids: map(tag) },
        },
        {
          op: 'mutate',
          table: 'Bridge',
          where: [['_uuid', '==', uuid(this.#bridge().uuid)]],
          mutations: [['ports', 'insert', namedUuid(port)]],
        },
      );
    }
    await this.#changes.run(operations);
  }

  #interfaceOf(routerId: string, portId: string): Row | undefined {
    const rows = [...(this.#owned.get(routerId)?.values() ?? [])];
    return rows.find((row) => row.map('external_ids')['iface-id'] === portId);
  }

  get #settings(): Readonly<Record<string, string>> {
    const [root] = this.client.rows('Open_vSwitch').values();
    return root?.map('external_ids') ?? {};
  }

  #bridge(): Row {
    const name = this.#settings['ovn-bridge'] ?? 'br-int';
    const bridge = [...this.client.rows('Bridge').values()].find((row) => row.text('name') === name);
    if (!bridge) throw new Error(`Open vSwitch has no bridge ${name}; is ovn-controller running?`);
    return bridge;
  }

  /** Indexes the row by its router, and returns that router's id. */
  #index(table: string, row: Row | undefined, present: boolean): string | undefined {
    const routerId = row?.map('external_ids')[ROUTER_KEY];
    if (!row || !routerId) return undefined;
    const rows = this.#owned.get(routerId) ?? new Map<string, Row>();
    const key = `${table} ${row.text('name')}`;
    if (present) rows.set(key, row);
    else rows.delete(key);
    if (rows.size > 0) this.#owned.set(routerId, rows);
    else this.#owned.delete(routerId);
    return routerId;
  }
}
