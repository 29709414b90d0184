/** What a router's tunnels ask of its host. */
import { missingFeatures, type NamedFeature, requiredFeatures } from '../../contract/features.js';
import { chooseEngine, type EngineName, engineOfFlavor, firstUnsupported, type Policies } from '../../model/engines.js';
import { groupBy } from '../../runtime/group-by.js';
import { type PolicyRows, policiesOfRows } from '../queries/policies.js';
import type { Db, Row } from '../store/tables.js';
import type { Agent } from './agents.js';

export interface Needs {
  readonly engine: EngineName | null;
  /** The enabled ones. */
  readonly connections: readonly ConnectionNeeds[];
}

export interface ConnectionNeeds extends Policies {
  readonly requires: readonly string[];
}

export function connectionNeeds(row: Row<'ipsec_site_connections'>, policies: PolicyRows): ConnectionNeeds {
  return { ...policiesOfRows(policies), requires: requiredFeatures(row, policies.ikepolicy, policies.ipsecpolicy) };
}

export async function needsOf(db: Db, routerId: string): Promise<Needs> {
  const ofRouter = db.selectFrom('vpnservices').where('router_id', '=', routerId);
  const enabled = db
    .selectFrom('ipsec_site_connections')
    .where('vpnservice_id', 'in', ofRouter.select('id'))
    .where('admin_state_up', '=', 1);
  const service = await ofRouter.select('flavor_id').limit(1).executeTakeFirst();
  const rows = service ? await enabled.selectAll().execute() : [];
  const engine = engineOfFlavor(service?.flavor_id);
  if (rows.length === 0) return { engine, connections: [] };
  const ike = await db
    .selectFrom('ikepolicies')
    .selectAll()
    .where('id', 'in', enabled.select('ikepolicy_id'))
    .execute();
  const ipsec = await db
    .selectFrom('ipsecpolicies')
    .selectAll()
    .where('id', 'in', enabled.select('ipsecpolicy_id'))
    .execute();
  const [ikeById, ipsecById] = [groupBy(ike, ({ id }) => id), groupBy(ipsec, ({ id }) => id)];
  const connections = rows.flatMap((row) => {
    const [ikepolicy, ipsecpolicy] = [ikeById.get(row.ikepolicy_id)?.[0], ipsecById.get(row.ipsecpolicy_id)?.[0]];
    return ikepolicy && ipsecpolicy ? [connectionNeeds(row, { ikepolicy, ipsecpolicy })] : [];
  });
  return { engine, connections };
}

/** A tunnel that is DOWN counts too if it may still carry traffic for some of its subnet pairs. */
export async function hasTunnelUp(db: Db, routerId: string): Promise<boolean> {
  const row = await db
    .selectFrom('ipsec_site_connections as c')
    .innerJoin('vpnservices as s', 's.id', 'c.vpnservice_id')
    .select('c.id')
    .where('s.router_id', '=', routerId)
    .where((eb) =>
      eb('c.status', '=', 'ACTIVE').or('c.status_reason', 'in', ['selector_mismatch', 'shadowed', 'not_routed']),
    )
    .limit(1)
    .executeTakeFirst();
  return row !== undefined;
}

/** How many of the connections the agent cannot run; one more if it lacks the engine. */
export function unmetBy({ configurations }: Agent, { engine, connections }: Needs): number {
  const capabilities = chooseEngine(configurations.engines ?? [], engine);
  const assumed = !configurations.engines && (engine ?? configurations.engine) === configurations.engine;
  if (!capabilities && !assumed) return connections.length + 1;
  const cannotRun = (connection: ConnectionNeeds): boolean =>
    missingFeatures(connection.requires, configurations.features).length > 0 ||
    (configurations.bird === false && connection.requires.includes('bgp' satisfies NamedFeature)) ||
    (capabilities !== undefined && firstUnsupported(capabilities, connection) !== undefined);
  return connections.filter(cannotRun).length;
}
