/**
 * The life of a router's second gateway, and planned moves of either of the two.
 *
 * The gateways choose between themselves which one the router sends to, with no help from here. The server only orders
 * the steps that would otherwise lose packets:
 *
 * - The router's routes change from the first gateway's own address to the shared one only once a gateway holds that.
 * - The first gateway keeps the shared address until the routes have changed back.
 * - A gateway that is to move or go is drained first. It goes when its agent says that it carries nothing, or does not
 *   say so in time.
 */
import type { TwinReport } from '../../contract/twin-spec.js';
import { ApiError } from '../../model/errors.js';
import { applyChange } from '../core/change.js';
import type { Change, ServerContext } from '../core/context.js';
import { loadSelectorsOfRouter } from '../queries/connections.js';
import { loadGateways, newTwinSlot } from '../queries/gateways.js';
import { loadPlacements, type Placement, updateSlot } from '../queries/placements.js';
import { deriveGatewayStatus } from '../status/gateways.js';
import { bit, type Db } from '../store/tables.js';
import { findAgent } from './agents.js';
import { hostsWithoutTwins, refusalOf, requirementsOf } from './eligibility.js';
import { assign, chooseHost } from './scheduler.js';

const DRAIN_TIMEOUT_MS = 10_000;
/** How long a gateway that has just moved keeps the other from moving, unless it joins the election sooner. */
const START_MS = 30_000;

/** Gives the router a slot for its second gateway, unless it has one. The router must be locked. */
export async function addTwin(change: Change, routerId: string): Promise<void> {
  const { context, db } = change;
  if (context.provider.name !== 'ovn') {
    throw new ApiError(
      'BadRequest',
      'Invalid gateway_count: two gateways need the provider ovn. Under l3, make the router an HA router (ha true).',
    );
  }
  const slots = await loadPlacements(db, routerId);
  if (slots.some(isSecond)) return;
  const why = (await hostsWithoutTwins(change)).get(slots[0]?.host ?? '');
  if (why) throw new ApiError('FeatureNotAvailable', `The host of the router cannot run one of two gateways: ${why}.`);
  await db.insertInto('placements').values(newTwinSlot(routerId, context.now())).execute();
}

/** Takes the next step for a router that has two gateways. */
export async function reconcileTwins(change: Change, routerId: string): Promise<void> {
  const { context, db } = change;
  if (!(await loadPlacements(db, routerId)).some(isSecond)) return;
  await forgetIfUnused(db, routerId);
  if (await wantsTwin(db, routerId)) await leaveHostsWithoutTwins(change, routerId);
  const [first, second] = await loadPlacements(db, routerId);
  if (!first || !second) return;
  const isDone = ({ draining_since, twin_state, lost }: Placement): boolean =>
    draining_since !== null &&
    (twin_state === 'drained' ||
      twin_state === null ||
      lost === 1 ||
      draining_since <= context.now() - DRAIN_TIMEOUT_MS);

  if (!(await wantsTwin(db, routerId))) {
    if (isDone(second) || !(second.draining_since !== null || isRunning(second))) return retire(change, second);
    // If the gateway is wanted again meanwhile, it stays where it is.
    if (second.draining_since === null)
      await updateSlot(db, second, { draining_since: context.now(), next_host: second.host });
  }
  for (const [slot, other] of [
    [first, second],
    [second, first],
  ] as const) {
    if (slot.draining_since === null) continue;
    // A gateway that is to move stays after all if the other has failed meanwhile.
    const isNeeded = slot.next_host !== slot.host && isRunning(slot) && !isInElection(other);
    if (!isNeeded && !isDone(slot)) continue;
    await updateSlot(db, slot, { draining_since: null, next_host: null });
    if (!isNeeded && (await mayGoTo(change, slot))) await assign(change, slot, slot.next_host);
  }
  // The second gateway can pass nothing to a first one that runs but takes no part.
  const firstIsReady = isInElection(first) || first.twin_linked === 1 || first.host === null || first.lost === 1;
  const held = [first, second].some((slot) => isInElection(slot) && slot.twin_state === 'active');
  if (held && firstIsReady && !second.routes_shared) await updateSlot(db, second, { routes_shared: 1 });
}

/**
 * Begins a planned move of one of two gateways, to `host` or to none. Returns false if there is nothing to drain, or
 * nowhere to drain it to, and the caller is to move it at once.
 */
export async function drainTwin(change: Change, slot: Placement, host: string | null): Promise<boolean> {
  const { context, db } = change;
  const slots = await loadPlacements(db, slot.router_id);
  const other = slots.some(isSecond) ? slots.find((each) => each.slot !== slot.slot) : undefined;
  if (!other || !isRunning(slot)) return false;
  const starting = other.host && !other.lost && !isInElection(other) && other.moved_at > context.now() - START_MS;
  if (other.draining_since !== null || starting) {
    throw new ApiError(
      'RouterReschedulingFailed',
      `The other gateway of router ${slot.router_id} is moving; try again when that is done.`,
    );
  }
  // A gateway stops hearing a dead one long before that one's agent counts as dead.
  if (!isInElection(other) || !slot.twin_linked) return false;
  await updateSlot(db, slot, { draining_since: slot.draining_since ?? context.now(), next_host: host });
  return true;
}

/** Stores what a gateway's agent says of the pair. Only a step of `reconcileTwins` costs the other host a fetch. */
export async function noteTwinReport(change: Change, slot: Placement, report: TwinReport | undefined): Promise<void> {
  const { db } = change;
  const values = { twin_state: report?.state ?? null, twin_linked: bit(report?.linked ?? false) };
  if (values.twin_state === slot.twin_state && values.twin_linked === slot.twin_linked) return;
  await updateSlot(db, slot, values);
  const gateways = await loadGateways(db, slot.router_id);
  const second = gateways[1]?.slots[0];
  if (!second) return;
  const isDraining = gateways.some(({ slots }) => slots.some(({ draining_since }) => draining_since !== null));
  if (!second.routes_shared || isDraining) await change.touchRouter(slot.router_id);
  else await deriveGatewayStatus(db, slot.router_id, gateways);
}

/** Ends the drains whose agents have not answered in time. */
export async function expireDrains(context: ServerContext): Promise<void> {
  const overdue = await context.store.read((db) =>
    db
      .selectFrom('placements')
      .select('router_id')
      .where('draining_since', '<=', context.now() - DRAIN_TIMEOUT_MS)
      .execute(),
  );
  for (const { router_id } of overdue) await applyChange(context, (change) => change.touchRouter(router_id));
}

/** Has the host's routers with two gateways reconciled. Call it when its agent can no longer run such a gateway. */
export async function touchTwinsOn(change: Change, host: string): Promise<void> {
  const { db } = change;
  const withTwo = db.selectFrom('placements').select('router_id').where('gateway_index', '>', 0);
  const onHost = db.selectFrom('placements').select('router_id').where('host', '=', host);
  for (const { router_id } of await onHost.where('router_id', 'in', withTwo).orderBy('router_id').execute())
    await change.touchRouter(router_id);
}

/** A first gateway that has nowhere to go cannot take the shared address, so the router sends to its own again. */
async function leaveHostsWithoutTwins(change: Change, routerId: string): Promise<void> {
  const { db } = change;
  const unable = await hostsWithoutTwins(change);
  for (const slot of await loadPlacements(db, routerId)) {
    if (slot.host === null || !unable.has(slot.host)) continue;
    const host = await chooseHost(change, routerId, undefined, slot.host);
    if (host) await assign(change, slot, host);
    else await updateSlot(db, slot, { twin_state: null, twin_linked: 0 });
    if (!host && !isSecond(slot)) await updateSlot(db, { router_id: routerId, slot: 1 }, { routes_shared: 0 });
  }
}

/** The host that a drained gateway was meant for may have died, or been disabled, meanwhile. */
async function mayGoTo(change: Change, { router_id, next_host }: Placement): Promise<boolean> {
  if (next_host === null) return true;
  const agent = await findAgent(change.context, change.db, next_host);
  return agent !== undefined && !refusalOf(agent, await requirementsOf(change, router_id));
}

const isSecond = ({ gateway_index }: Placement): boolean => gateway_index > 0;

function isInElection({ host, lost, twin_state }: Placement): boolean {
  return host !== null && !lost && (twin_state === 'active' || twin_state === 'standby');
}

function isRunning({ host, lost, twin_state }: Placement): boolean {
  return host !== null && !lost && twin_state !== null;
}

/** A router's services share its gateways, so it has as many as any of them wants. */
async function wantsTwin(db: Db, routerId: string): Promise<boolean> {
  const ofRouter = db.selectFrom('vpnservices').select('id').where('router_id', '=', routerId);
  return (await ofRouter.where('gateway_count', '>', 1).limit(1).executeTakeFirst()) !== undefined;
}

/** Without connections the gateways do not run, and so no longer report. */
async function forgetIfUnused(db: Db, routerId: string): Promise<void> {
  if ((await loadSelectorsOfRouter(db, routerId)).connections.length > 0) return;
  const slots = db.updateTable('placements').where('router_id', '=', routerId);
  await slots.set({ twin_state: null, twin_linked: 0, routes_shared: 0 }).execute();
}

/** Beside Neutron the routes change later, and the first gateway holds the shared address only while it has a twin. */
async function retire(change: Change, second: Placement): Promise<void> {
  const { context, db } = change;
  if (await context.provider.sendsToSharedAddress?.(db, second.router_id))
    await updateSlot(db, second, { routes_shared: 0 });
  else await removeSlot(change, second);
}

async function removeSlot(change: Change, slot: Placement): Promise<void> {
  const { router_id } = slot;
  await assign(change, slot, null);
  await change.db.deleteFrom('placements').where('router_id', '=', router_id).where('slot', '=', slot.slot).execute();
  const first = { router_id, slot: 0 };
  await updateSlot(change.db, first, { twin_state: null, twin_linked: 0, draining_since: null, next_host: null });
}
