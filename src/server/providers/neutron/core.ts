/**
 * The network core beside Neutron.
 *
 * A request that names a router or a subnet first reads it from Neutron with the client's own token, so Neutron decides
 * what the client may see. The result is copied to the local tables, and the transaction then runs on the copies.
 * Neutron's failures become errors that are safe to show to a tenant.
 */
import { isDeepStrictEqual } from 'node:util';
import { Refused, Unreachable } from '../../../client/http.js';
import { type Caller, readsAll } from '../../../model/caller.js';
import { ApiError } from '../../../model/errors.js';
import { uuid } from '../../../model/fields.js';
import { messageOf } from '../../../runtime/failure.js';
import type { Log } from '../../../runtime/log.js';
import { applyChange } from '../../core/change.js';
import type { NetworkCore, ServerContext } from '../../core/context.js';
import { tokenRequired } from '../../identity/errors.js';
import { KeystoneUnavailable } from '../../identity/keystone.js';
import { findRow } from '../../resources/collection.js';
import { ROUTERS, SUBNETS } from '../../resources/sources.js';
import { hasStockAgent } from './agent-type.js';
import type { Neutron, NeutronResource } from './client.js';
import { confirmService, neutronUnavailable } from './confirm-service.js';
import { attachedSubnets, copyNetworksAndSubnets, copyRouter, ownPorts, readNetworksAndSubnets } from './copies.js';
import type { Owner } from './ownership.js';
import { whyUnrouted } from './routes.js';
import { withStockCalls } from './stock-calls.js';
import { hasGatewayPort, loadSyncState, markDue, setPhysicalNetwork } from './sync-state.js';

export interface NeutronDependencies {
  readonly neutron: Neutron;
  /** The first call asks Keystone. */
  readonly owner: () => Promise<Owner>;
  readonly checkIntervalMs: number;
  /** How long a request waits for Neutron to have its change. */
  readonly timeoutMs: number;
  readonly log: Log;
}

export function neutronCore(
  { neutron, owner, log }: NeutronDependencies,
  waitForRouter: NetworkCore['waitForRouter'],
): NetworkCore {
  const unlessUnavailable = async <T>(work: () => Promise<T>): Promise<T> => {
    try {
      return await work();
    } catch (error) {
      if (![Refused, Unreachable, KeystoneUnavailable].some((kind) => error instanceof kind)) throw error;
      log.warn(messageOf(error));
      throw neutronUnavailable();
    }
  };
  const asCaller = <T>(caller: Caller, read: (theirs: Neutron) => Promise<T>): Promise<T> =>
    read(neutron.as(caller.token?.() ?? '')).catch((error) => {
      const status = error instanceof Refused && error.status;
      if (status === 403) throw new ApiError('PolicyNotAuthorized', "Neutron's policy does not let this token see it.");
      throw status === 401 ? tokenRequired() : error;
    });
  const copy = async (
    context: ServerContext,
    id: string,
    read: () => Promise<NeutronResource<'router'> | undefined>,
  ): Promise<void> => {
    const readAt = context.now();
    const router = await read();
    if (!router) throw new ApiError('RouterNotFound', `Router ${id} does not exist.`);
    const ports = ownPorts(router, await neutron.list('port', { device_id: router.id }));
    const [networking, resolvedOwner] = [await readNetworksAndSubnets(neutron, ports), await owner()];
    await applyChange(context, async (change) => {
      const before = await attachedSubnets(change.db, router.id);
      await copyRouter(change, resolvedOwner, { ...networking, router, ports, readAt });
      if (hasGatewayPort(await loadSyncState(change.db, router.id))) {
        if (isDeepStrictEqual(before, await attachedSubnets(change.db, router.id))) return;
        // The host's firewall and the router's routes both depend on them.
        await change.touchRouter(router.id);
        return markDue(change.db, router.id);
      }
      const external = networking.networks.find((each) => each.id === router.external_gateway_info?.network_id);
      await setPhysicalNetwork(change.db, router.id, external?.['provider:physical_network']);
    });
  };
  const refreshRouter = (context: ServerContext, id: string): Promise<void> =>
    unlessUnavailable(() => copy(context, id, () => neutron.find('router', id)));

  const fetchRouterAs: NetworkCore['fetchRouterAs'] = (context, caller, id) =>
    unlessUnavailable(() => copy(context, id, () => asCaller(caller, (theirs) => theirs.find('router', id))));

  return {
    api: { type: 'proxied', relay: (request) => unlessUnavailable(() => neutron.relay(request)) },
    fetchRouterAs,
    async fetchUnknownRouterAs(context, caller, idOf) {
      const id = idOf();
      if (!uuid.safeParse(id).success) return;
      if (!(await context.store.read((db) => findRow(db, ROUTERS, id)))) await fetchRouterAs(context, caller, id);
    },
    refreshRouter: async (context, lookUp) => refreshRouter(context, await context.store.read(lookUp)),
    async refreshUnreadRouter(context, lookUp) {
      const syncState = await context.store.read(async (db) => loadSyncState(db, await lookUp(db)));
      if (syncState?.seen_revision === null) await refreshRouter(context, syncState.router_id);
    },
    fetchSubnetsAs: (context, caller, ids) =>
      unlessUnavailable(async () => {
        const subnets = await asCaller(caller, (theirs) => theirs.listByIds('subnet', ids));
        const networks = await neutron.listByIds(
          'network',
          subnets.map((subnet) => subnet.network_id),
        );
        const resolvedOwner = await owner();
        const copied = await applyChange(context, (change) =>
          copyNetworksAndSubnets(change, resolvedOwner, { subnets, networks }),
        );
        return ids.filter((id) => !copied.has(id));
      }),
    // Neutron has its own rules of sharing, and `fetchSubnetsAs` has asked it.
    findSubnet: (db, _caller, id) => findRow(db, SUBNETS, id),
    async showRouters(context, caller, idsOf) {
      const ids = await context.store.read(idsOf);
      const read = (from: Neutron): Promise<NeutronResource<'router'>[]> => from.listByIds('router', ids);
      // Neutron does not know the role `support`, and would leave out other projects' routers without a word.
      return unlessUnavailable(() =>
        caller.role !== 'admin' && readsAll(caller) ? read(neutron) : asCaller(caller, read),
      );
    },
    async physicalNetworksOf({ db }, routerIds) {
      const rows = await db
        .selectFrom('neutron_routers')
        .select(['router_id as routerId', 'physical_network as name'])
        .where('router_id', 'in', routerIds)
        .execute();
      return rows.flatMap(({ routerId, name }) => (name === null ? [] : { routerId, name }));
    },
    waitForRouter,
    confirmService,
    whyUnrouted,
    hasStockAgent,
    agentHandlers: withStockCalls,
  };
}
