/** Reads the chassis, and the agents on them, from the southbound database. */
import { isDeepStrictEqual } from 'node:util';
import {
  ACKNOWLEDGED_KEY,
  AGENT_ID_KEY,
  type AgentDescription,
  agentDescription,
  BUS_KEY,
  DESCRIPTION_KEY,
  describedCloud,
  parseBridgeMappings,
} from '../../../contract/chassis.js';
import { uuid } from '../../../model/fields.js';
import { jsonOf } from '../../../runtime/json.js';
import type { Log } from '../../../runtime/log.js';
import { RecentMap } from '../../../runtime/recent-map.js';
import { OvsdbClient, type OvsdbEndpoint } from '../../../wire/ovsdb/client.js';
import type { Change } from '../../../wire/ovsdb/replica.js';
import { AgentLiveness } from './liveness.js';

export interface Chassis {
  readonly name: string;
  readonly physicalNetworks: readonly string[];
  /** Whether it has `enable-chassis-as-gw`. */
  readonly gateway: boolean;
}

interface Described {
  readonly description: AgentDescription | undefined;
  readonly cloud_id: string | null | undefined;
}

export class Southbound {
  readonly client: OvsdbClient;
  readonly liveness: AgentLiveness;
  chassis: readonly Chassis[] = [];
  /** By id. */
  agents: ReadonlyMap<string, AgentDescription> = new Map();
  /** By id, since when an agent has said that it has no broker. */
  withoutBus: ReadonlyMap<string, number> = new Map();
  /** Those of `agents` that have routers, and have not learned yet which cloud's. */
  withoutCloud: ReadonlySet<string> = new Set();
  onChassis: () => void = () => undefined;
  onAgents: () => void = () => undefined;

  readonly #cloudId: string;
  readonly #stockAgents: boolean;
  /** By the text in the row. */
  readonly #described = new RecentMap<Described>(2000);
  /** For each of `agents`, the row that it is read from. */
  readonly #rowIds = new Map<string, string>();

  /** With `stockAgents`, an agent that does not describe itself counts too. */
  constructor(endpoint: OvsdbEndpoint, cloudId: string, agentDownTimeMs: number, log: Log, stockAgents = false) {
    this.#cloudId = cloudId;
    this.#stockAgents = stockAgents;
    this.liveness = new AgentLiveness(agentDownTimeMs);
    this.client = new OvsdbClient({
      ...endpoint,
      database: 'OVN_Southbound',
      log,
      monitor: {
        SB_Global: { columns: ['nb_cfg'] },
        Chassis: { columns: ['name', 'hostname', 'other_config'] },
        Chassis_Private: { columns: ['name', 'external_ids'] },
      },
    });
    this.client.onChange((changes) => this.#follow(changes));
    this.client.onConnection((connected) => this.liveness.setConnected(connected, Date.now()));
  }

  /** Every agent answers every ping, so an answer is read from its own row. Any other change reads all rows. */
  #follow(changes: readonly Change[]): void {
    const answers = changes.flatMap((change) => answerIn(change) ?? []);
    if (answers.length < changes.length) {
      this.#read();
      return;
    }
    // A row may be that of another cloud's agent.
    const counted = answers.filter(({ id, rowId }) => this.#rowIds.get(id) === rowId);
    for (const { id, value } of counted) this.liveness.observeAgent(this.#nbCfg, id, value, Date.now());
    if (counted.some(({ id }) => this.liveness.arrivals.has(id))) this.onAgents();
  }

  get #nbCfg(): number {
    const [global] = this.client.rows('SB_Global').values();
    return global?.number('nb_cfg') ?? 0;
  }

  #read(): void {
    this.#rowIds.clear();
    const agents = new Map<string, AgentDescription>();
    const acknowledged = new Map<string, number>();
    const withoutBus = new Map<string, number>();
    const onChassis = this.#describeChassis();
    const withoutCloud = new Set<string>();
    this.withoutCloud = withoutCloud;
    for (const row of this.client.rows('Chassis_Private').values()) {
      const keys = row.map('external_ids');
      const id = uuid.safeParse(keys[AGENT_ID_KEY]).data;
      const described = this.#parse(keys[DESCRIPTION_KEY] ?? '');
      const stock = onChassis.get(row.text('name') ?? '');
      const description = described.description ?? (this.#stockAgents ? stock : undefined);
      const { cloud_id = this.#cloudId } = described;
      if (!id || !description || (cloud_id ?? this.#cloudId) !== this.#cloudId) continue;
      if (cloud_id === null) withoutCloud.add(id);
      // The chassis's row may be gone for a moment, which is no reason to bind its ports to another name.
      agents.set(id, withHostname(description, stock?.host ?? this.agents.get(id)?.configurations.chassis_hostname));
      if (keys[BUS_KEY] === 'lost') withoutBus.set(id, this.withoutBus.get(id) ?? Date.now());
      acknowledged.set(id, Number(keys[ACKNOWLEDGED_KEY]) || 0);
      this.#rowIds.set(id, row.uuid);
    }
    this.liveness.observe(this.#nbCfg, acknowledged, Date.now());
    this.agents = agents;
    this.withoutBus = withoutBus;
    this.onAgents();

    const chassis = [...this.client.rows('Chassis').values()]
      .map((row): Chassis => {
        const config = row.map('other_config');
        return {
          name: row.text('name') ?? '',
          physicalNetworks: Object.keys(parseBridgeMappings(config['ovn-bridge-mappings'])),
          gateway: (config['ovn-cms-options'] ?? '').split(',').includes('enable-chassis-as-gw'),
        };
      })
      .sort((a, b) => a.name.localeCompare(b.name));
    if (isDeepStrictEqual(chassis, this.chassis)) return;
    this.chassis = chassis;
    this.onChassis();
  }

  #parse(text: string): Described {
    const known = this.#described.get(text);
    if (known) return known;
    const json = jsonOf(text);
    const cloud_id = describedCloud.safeParse(json).data?.configurations.cloud_id;
    const described = { description: agentDescription.safeParse(json).data, cloud_id };
    this.#described.set(text, described);
    return described;
  }

  /** By chassis name, the description that Neutron would give a stock agent on that chassis. */
  #describeChassis(): Map<string, AgentDescription> {
    const described = new Map<string, AgentDescription>();
    for (const row of this.client.rows('Chassis').values()) {
      const [chassis_name, host] = [row.text('name'), row.text('hostname')];
      if (!chassis_name || !host || host.length > 200) continue;
      const bridge_mappings = parseBridgeMappings(row.map('other_config')['ovn-bridge-mappings']);
      described.set(chassis_name, {
        host,
        configurations: { provider: 'ovn', engine: 'stock', bridge_mappings, chassis_name },
      });
    }
    return described;
  }
}

/** Undefined unless all that the change does is to answer a ping. */
function answerIn({ table, before, after }: Change): { id: string; rowId: string; value: number } | undefined {
  if (table !== 'Chassis_Private' || !before || !after || before.text('name') !== after.text('name')) return undefined;
  const [was, is] = [before.map('external_ids'), after.map('external_ids')];
  if ([AGENT_ID_KEY, DESCRIPTION_KEY, BUS_KEY].some((key) => was[key] !== is[key])) return undefined;
  const id = uuid.safeParse(is[AGENT_ID_KEY]).data ?? '';
  return { id, rowId: after.uuid, value: Number(is[ACKNOWLEDGED_KEY]) || 0 };
}

function withHostname({ host, configurations }: AgentDescription, hostname = host): AgentDescription {
  return {
    host,
    configurations: hostname === host ? configurations : { ...configurations, chassis_hostname: hostname },
  };
}
