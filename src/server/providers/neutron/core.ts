/** What a client's request needs of Neutron, and what the client is told when Neutron will not. */
import { isDeepStrictEqual } from 'node:util';
import { Refused, Unreachable } from '../../../client/http.js';
import type { Caller } from '../../../model/caller.js';
import { ApiError } from '../../../model/errors.js';
import { messageOf } from '../../../runtime/failure.js';
import type { Log } from '../../../runtime/log.js';
import { applyChange } from '../../core/change.js';
import type { ServerContext } from '../../core/context.js';
import type { NetworkCore } from '../../core/context.js';
import { KeystoneUnavailable } from '../../identity/keystone.js';
import { needsToken } from '../../identity/refusal.js';
import { markDue } from './sync-state.js';
import type { Neutron, Seen } from './client.js';
import { setPhysicalNetwork } from './converge.js';
import { attachedSubnets, copyGround, copyRouter, ownPorts, readGround } from './copies.js';
import type { Maker } from './ownership.js';
import { whyUnrouted } from './routes.js';
import { withStockCalls } from './stock-calls.js';
import { trackingOf } from './sync-state.js';

export interface Neighbour {
  readonly neutron: Neutron;
  /** Asks Keystone, the first time. */
  readonly maker: () => Promise<Maker>;
  readonly checkIntervalMs: number;
  /** How long a request waits for Neutron to have its change. */
  readonly patienceMs: number;
  readonly log: Log;
}

export function neutronCore({ neutron, maker, log }: Neighbour, catchUp: NetworkCore['catchUp']): NetworkCore {
  const asking = async <T>(work: () => Promise<T>): Promise<T> => {
    try {
      return await work();
    } catch (error) {
      if (![Refused, Unreachable, KeystoneUnavailable].some((kind) => error instanceof kind)) throw error;
      log.warn(messageOf(error));
      throw neutronAway();
    }
  };
  const as = <T>(caller: Caller, read: (theirs: Neutron) => Promise<T>): Promise<T> =>
    read(neutron.as(caller.token?.() ?? '')).catch((error) => {
      const status = error instanceof Refused && error.status;
      if (status === 403) throw new ApiError('PolicyNotAuthorized', "Neutron's policy does not let this token see it.");
      throw status === 401 ? needsToken() : error;
    });
  const copy = async (
    context: ServerContext,
    id: string,
    read: () => Promise<Seen<'router'> | undefined>,
  ): Promise<void> => {
    const readAt = context.now();
    const router = await read();
    if (!router) throw new ApiError('RouterNotFound', `Router ${id} does not exist.`);
    const ports = ownPorts(router, await neutron.list('port', { device_id: router.id }));
    const [ground, by] = [await readGround(neutron, ports), await maker()];
    await applyChange(context, async (change) => {
      const before = await attachedSubnets(change.db, router.id);
      await copyRouter(change, by, { ...ground, router, ports, readAt });
      if ((await trackingOf(change.db, router.id))?.gateway_port_id) {
        if (isDeepStrictEqual(before, await attachedSubnets(change.db, router.id))) return;
        // The host's firewall and the router's routes both depend on them.
        await change.touchRouter(router.id);
        return markDue(change.db, router.id);
      }
      const external = ground.networks.find((each) => each.id === router.external_gateway_info?.network_id);
      await setPhysicalNetwork(change.db, router.id, external?.['provider:physical_network']);
    });
  };
  const refreshRouter = (context: ServerContext, id: string): Promise<void> =>
    asking(() => copy(context, id, () => neutron.find('router', id)));

  return {
    admitRouter: (context, caller, id) =>
      asking(() => copy(context, id, () => as(caller, (theirs) => theirs.find('router', id)))),
    refreshRouter,
    async knowRouter(context, id) {
      if ((await context.store.read((db) => trackingOf(db, id)))?.seen_revision === null)
        await refreshRouter(context, id);
    },
    admitSubnets: (context, caller, ids) =>
      asking(async () => {
        const subnets = await as(caller, (theirs) => theirs.listByIds('subnet', ids));
        const networks = await neutron.listByIds(
          'network',
          subnets.map((subnet) => subnet.network_id),
        );
        const by = await maker();
        return applyChange(context, (change) => copyGround(change, by, { subnets, networks }));
      }),
    catchUp,
    failureOf: async (db, routerId) => refusalOf((await trackingOf(db, routerId))?.failure),
    whyUnrouted,
    showRouters: (caller, ids) => asking(() => as(caller, (theirs) => theirs.listByIds('router', ids))),
    relay: (request) => asking(() => neutron.relay(request)),
    answerAgents: withStockCalls,
  };
}

/** Neutron's own message would tell a tenant of the service project, so only its type is passed on. */
function refusalOf(type: string | null | undefined): ApiError {
  switch (type) {
    case 'OverQuota':
      return new ApiError(
        type,
        "A VPN needs a subnet of the project's quota, and two ports and a network of the operator's; one of them is used up.",
      );
    case 'IpAddressGenerationFailure':
      return new ApiError(type, 'The external network has no address left for the gateway of the VPN.');
    case 'BadRequest':
      return new ApiError(
        type,
        'Neutron refuses the link to the VPN; the router must have no subnet in 169.254.0.0/28.',
      );
    default:
      return neutronAway();
  }
}

function neutronAway(): ApiError {
  return new ApiError('ServiceUnavailable', 'Neutron is not available; try again shortly.');
}
