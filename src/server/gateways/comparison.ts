/**
 * The server's side of the periodic comparison; `contract/comparison.ts` has the protocol.
 *
 * An ETag must change with every change of a gateway's spec or stored status. Whoever writes either locks the router
 * first, which raises its revision. So an ETag is made of the router's counters, and of what a spec takes from outside
 * the database: the release and the settings.
 */
import { type Compared, digestOf, type EtagList, specDigest, statusDigest } from '../../contract/comparison.js';
import { FEATURES } from '../../contract/features.js';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import type { TunnelReport } from '../../contract/report.js';
import { writeAnySpec } from '../../contract/spec-v1.js';
import { groupBy } from '../../runtime/group-by.js';
import { inSlices } from '../../runtime/slices.js';
import { VERSION } from '../../runtime/version.js';
import type { ServerContext } from '../core/context.js';
import { SPEC_SETTINGS } from '../core/settings.js';
import { connectionsOfRouter } from '../queries/connections.js';
import { type Counters, countersOn, loadPlacements, type Placement } from '../queries/placements.js';
import { servicesOfRouter } from '../queries/services.js';
import { settleEach } from '../queries/shared-statements.js';
import { getRow } from '../resources/collection.js';
import { ROUTERS } from '../resources/sources.js';
import { serviceStatusOf } from '../status/status.js';
import { Conflict, StoreUnavailable } from '../store/failures.js';
import type { Db, Row } from '../store/tables.js';
import { loadGatewaySpec } from './spec.js';
import { splitIntoTransactions } from './transaction-size.js';

/** An answer takes no further spec once it has so many characters of them. */
const MAX_ANSWER_SIZE = 1_000_000;

interface Stored {
  /** Undefined if the host has no slot of the router. */
  readonly counters: Counters | undefined;
  readonly spec: GatewaySpec | null;
  readonly status: string | null;
}

export async function etagsOn(context: ServerContext, host: string): Promise<EtagList> {
  const counters = await context.store.readWithoutTransaction((db) => countersOn(db, host));
  const etagOf = etagFunction(context);
  return { etags: Object.fromEntries(counters.map((each) => [each.router_id, etagOf(each)])) };
}

/**
 * Beside Neutron there are no ETags. The copy of a network or a subnet is renewed on behalf of one router, without a
 * lock on the others that are on it.
 */
function etagFunction({ core, settings }: ServerContext): (counters: Counters | undefined) => string | null {
  if (core.api.type !== 'local') return () => null;
  const ofServer = digestOf([VERSION, FEATURES, SPEC_SETTINGS.map((name) => settings[name])]).slice(0, 8);
  return (of) => (of ? [ofServer, of.revision, of.revision_tag, of.epoch, of.active].join('.') : null);
}

/** Answers `compareRouters`. */
export async function compareGateways(
  context: ServerContext,
  host: string,
  digests: Readonly<Record<string, string | null>>,
  specVersion: number,
): Promise<Record<string, Compared>> {
  const found = await context.store.read(async (db) => {
    const [ids = []] = await splitIntoTransactions(db, Object.keys(digests));
    const outcomes = await settleEach(db, 'read', ids, (id) => loadStored(context, db, id, host));
    for (const outcome of outcomes)
      if (outcome.status === 'rejected' && isDatabaseFailure(outcome.reason)) throw outcome.reason;
    return ids.map((id, index) => ({ id, outcome: outcomes[index] }));
  });

  const etagOf = etagFunction(context);
  let size = 0;
  const answerFor = (id: string, { counters, spec, status }: Stored): Compared => {
    const etag = etagOf(counters);
    if (!spec) return { kind: 'absent', etag };
    const { revision, report_sequence } = spec;
    const spec_digest = specDigest(spec);
    const sent = spec_digest === digests[id] ? undefined : writeAnySpec(spec, specVersion);
    if (sent) size += JSON.stringify(sent).length;
    return { kind: 'present', etag, spec_digest, status_digest: status, revision, report_sequence, spec: sent };
  };
  const answers = await inSlices(found, ({ id, outcome }): [string, Compared][] => {
    if (size > MAX_ANSWER_SIZE) return [];
    return [[id, outcome?.status === 'fulfilled' ? answerFor(id, outcome.value) : { kind: 'failed' }]];
  });
  return Object.fromEntries(answers.flat());
}

/** Any other failure is that of one router, and must not spoil the answer for the rest. */
function isDatabaseFailure(error: unknown): boolean {
  return error instanceof StoreUnavailable || error instanceof Conflict;
}

async function loadStored(context: ServerContext, db: Db, routerId: string, host: string): Promise<Stored> {
  const slot = (await loadPlacements(db, routerId)).find((each) => each.host === host);
  const spec = await loadGatewaySpec(context, db, routerId, host);
  const active = (await connectionsOfRouter(db, routerId)).filter(({ status }) => status === 'ACTIVE').length;
  const status = slot && spec ? await loadStatusDigest(db, slot, spec) : null;
  return { counters: slot && { ...slot, active }, spec, status };
}

/**
 * The digest of the report that would change nothing. Where the server has overruled the agent, as for an address
 * conflict, no report has that digest, so the agent repeats its own.
 */
async function loadStatusDigest(db: Db, slot: Placement, { tunnels }: GatewaySpec): Promise<string | null> {
  // A failover takes the first report of an epoch as the proof that the host has the router.
  if (slot.report_sequence === 0) return null;
  const [standby, inSpec] = [slot.standby === 1, new Set(tunnels.map(({ id }) => id))];
  const rows = await connectionsOfRouter(db, slot.router_id);
  const ofService = groupBy(rows, (row) => row.vpnservice_id);
  const isOutdated = ({ id, status }: Row<'vpnservices'>): boolean => {
    const own = ofService.get(id) ?? [];
    return own.some((row) => inSpec.has(row.id)) && status !== serviceStatusOf(own);
  };
  if (!standby && (await servicesOfRouter(db, slot.router_id)).some(isOutdated)) return null;
  return statusDigest({
    epoch: slot.epoch,
    standby,
    router_status: (await getRow(db, ROUTERS, slot.router_id)).status,
    twin: slot.twin_state === null ? undefined : { state: slot.twin_state, linked: slot.twin_linked === 1 },
    connections: rows.filter(({ id }) => inSpec.has(id)).map((row) => [row.id, reportOf(row)]),
  });
}

function reportOf(row: Row<'ipsec_site_connections'>): TunnelReport {
  const generation = row.observed_generation ?? undefined;
  if (row.status === 'ACTIVE') return { status: 'ACTIVE', generation };
  return { status: 'DOWN', reason: row.status_reason ?? '', detail: row.status_detail ?? '', generation };
}
