/**
 * Assigns gateways to hosts, and takes them away.
 *
 * Scheduling works on slots, each of which gives a gateway one host. The API speaks of routers, so the entry points
 * take a router and act on the slots of all its gateways. Every move goes through `assign`, which starts a new epoch so
 * that the former host's reports no longer count. A host never gets two slots of one router.
 */

import { down } from '../../model/status.js';
import { messageOf } from '../../runtime/failure.js';
import { applyChange } from '../core/change.js';
import type { Change, ServerContext } from '../core/context.js';
import type { VpnGateway } from '../queries/gateways.js';
import { gatewayOfSlot, isHa, loadGateway, newSlots } from '../queries/gateways.js';
import { loadPlacements, logFieldsOf, ROUTER_NAMES, type Slot, updateSlot } from '../queries/placements.js';
import { declareDown } from '../status/status.js';
import { StoreUnavailable } from '../store/failures.js';
import { bit } from '../store/tables.js';
import { type Agent, agentsOn, findAgent, listAgentStates } from './agents.js';
import { refusalOf, requirementsOf } from './eligibility.js';
import { leastLoaded } from './least-loaded.js';
import { hasTunnelUp, type Needs, needsOf, unmetBy } from './needs.js';

/** An operator who takes a router off one agent gets this long to give it to another, before a routine sync does. */
const MANUAL_MOVE_MS = 10_000;

const MOVING = down('negotiating', 'The router is starting on another host.');

export async function placeNewRouter(change: Change, routerId: string, ha: boolean): Promise<void> {
  await change.db.insertInto('placements').values(newSlots(routerId, ha)).execute();
  await change.touchRouter(routerId);
  if (change.context.provider.hosts === 'every router') await place(change, routerId);
}

/** Fills the router's empty slots, with `preferred` if it can take one. False if it is left without any host. */
export async function place(change: Change, routerId: string, preferred?: string): Promise<boolean> {
  await change.touchRouter(routerId);
  let hosted = false;
  for (const slot of await loadPlacements(change.db, routerId)) {
    const host = slot.host ?? (await chooseHost(change, routerId, preferred));
    if (host && !slot.host) await assign(change, slot, host);
    hosted ||= host !== undefined;
  }
  return hosted;
}

/**
 * Of the agents that may take the router, chooses the one that can run most of its tunnels, then one in another
 * availability zone than the router's other gateway, and then the one with the fewest routers. `leaving` is the host
 * that the gateway is to leave.
 */
export async function chooseHost(
  change: Change,
  routerId: string,
  preferred?: string,
  leaving?: string | null,
): Promise<string | undefined> {
  const { context, db } = change;
  const taken = (await loadPlacements(db, routerId)).flatMap(({ host, next_host }) => [host, next_host]);
  const requirements = await requirementsOf(change, routerId);
  const needs = await needsOf(db, routerId);
  const twinHosts = requirements.twinHosts.filter((host) => host !== leaving);
  const twins = await agentsOn(context, db, twinHosts);
  const sharesZone = ({ configurations: { availability_zone: zone } }: Agent): number =>
    Number(zone !== undefined && twins.some(({ configurations }) => configurations.availability_zone === zone));
  const candidates = (await listAgentStates(context, db)).filter(
    ({ host, alive, admin_state_up }) => alive && admin_state_up && !taken.includes(host),
  );
  return leastLoaded(change, {
    hosts: candidates.map(({ host }) => host),
    preferred,
    // One tunnel that cannot run outweighs the zone.
    penaltyOf: (agent) => (refusalOf(agent, requirements) ? undefined : 2 * unmetBy(agent, needs) + sharesZone(agent)),
  });
}

/**
 * Moves the router if another host can run more of its tunnels. It stays if any tunnel is up, as a new connection must
 * not cost the others a packet. With `added`, it also stays if its host can run those new connections.
 */
export async function moveToCapableHost(change: Change, routerId: string, added?: Needs): Promise<void> {
  const { context, db } = change;
  for (const slot of await loadPlacements(db, routerId)) {
    const here = slot.host ? await findAgent(context, db, slot.host) : undefined;
    if (!here || (added && unmetBy(here, added) === 0)) continue;
    if (await hasTunnelUp(db, routerId)) return;
    const needs = await needsOf(db, routerId);
    if (unmetBy(here, needs) === 0) continue;
    for (const id of await context.provider.colocatedWith(db, routerId)) if (await hasTunnelUp(db, id)) return;
    const host = await chooseHost(change, routerId, undefined, slot.host);
    const there = host ? await findAgent(context, db, host) : undefined;
    if (there && unmetBy(there, needs) < unmetBy(here, needs)) await move(change, slot, there.host);
  }
}

/** Moves one slot to `host`, and with it the routers that must be on the same host. Returns the ids of those. */
export async function move(change: Change, slot: Slot, host: string): Promise<string[]> {
  const { context, db } = change;
  await assign(change, slot, host);
  const colocated = await context.provider.colocatedWith(db, slot.router_id);
  for (const id of colocated) for (const other of await loadPlacements(db, id)) await assign(change, other, host);
  return colocated;
}

/** Moves one slot to `host`, or with null leaves it empty. */
export async function assign(change: Change, target: Slot, host: string | null): Promise<void> {
  const { router_id, slot } = target;
  const { context, db } = change;
  await change.touchRouter(router_id);
  const gateway = await loadGateway(db, gatewayOfSlot(target));
  const before = gateway?.slots.find((each) => each.slot === slot);
  if (!gateway || !before || before.host === host) return;
  const ofPair = { twin_state: null, twin_linked: 0, draining_since: null, next_host: null } as const;
  const ofReports = { epoch: before.epoch + 1, report_sequence: 0, standby: bit(isHa(gateway)) };
  await updateSlot(db, target, { host, moved_at: context.now(), ...ofReports, ...ofPair });
  if (before.host) change.hint({ host: before.host, routerId: router_id, removed: true });
  if (host && !before.standby) await declareDown(change, gateway, MOVING);
  change.afterCommit(() => context.log.info({ ...logFieldsOf(before), from: before.host, to: host }, 'Router placed'));
}

/** Takes the gateways off their hosts. */
export async function unscheduleGateways(change: Change, gateways: readonly VpnGateway[]): Promise<void> {
  for (const slot of gateways.flatMap(({ slots }) => slots)) if (slot.host) await assign(change, slot, null);
}

/**
 * Places the routers that need a host and have none, now that the agent on `host` has been heard from. Under `ovn` that
 * host takes them. Each router has its own transaction, so one that cannot be placed holds up no other.
 */
export async function placeUnscheduled(
  context: ServerContext,
  host: string,
  occasion: 'arrival' | 'routine',
): Promise<void> {
  const forServices = context.provider.hosts === 'routers with a service';
  const unscheduled = await context.store.readWithoutTransaction((db) =>
    db
      .selectFrom('placements')
      .innerJoin('routers as r', 'r.id', 'router_id')
      .select(['router_id', ...ROUTER_NAMES])
      .distinct()
      .where('host', 'is', null)
      .$if(occasion === 'routine', (query) => query.where('moved_at', '<=', context.now() - MANUAL_MOVE_MS))
      .$if(forServices, (query) => query.where('router_id', 'in', db.selectFrom('vpnservices').select('router_id')))
      .execute(),
  );
  for (const router of unscheduled) {
    const { router_id } = router;
    await applyChange(context, async (change) => {
      const exists = (await loadPlacements(change.db, router_id)).length > 0;
      const preferred = forServices ? host : undefined;
      const chosen = exists && (await chooseHost(change, router_id, preferred));
      if (chosen && chosen === (preferred ?? chosen)) await place(change, router_id, preferred);
    }).catch((error) => {
      if (error instanceof StoreUnavailable) throw error;
      context.log.warn(logFieldsOf(router), `Could not place the router: ${messageOf(error)}`);
    });
  }
}

/**
 * For a server with an in-process agent. Any other host in the database is this machine under a former name. Its
 * routers are renamed before the agent starts, or the agent would remove them. Nothing moves, so their status stays.
 */
export async function renameHosts(change: Change, host: string): Promise<void> {
  const { db } = change;
  await db.deleteFrom('agents').where('host', '!=', host).execute();
  const strays = await db.selectFrom('placements').select('router_id').where('host', '!=', host).execute();
  await db.updateTable('placements').set({ host }).where('host', '!=', host).execute();
  for (const { router_id } of strays) {
    await change.touchRouter(router_id);
    const [first, second] = await loadPlacements(db, router_id);
    if (second?.gateway_index && second.host === first?.host) await assign(change, second, null);
  }
}
