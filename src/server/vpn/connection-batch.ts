/**
 * Creates the connections that a project has posted at the same moment, on any number of routers.
 *
 * The routers and policies are locked first, each kind with one statement. The routers are then checked side by side, so
 * that they share their statements too. Connections are checked against the stored ones of their router, so if a router
 * has several services here, those take turns, and each one's connections are stored before the next.
 */
import { engineOfFlavor } from '../../model/engines.js';
import type { CreateOf } from '../../model/resource.js';
import type { siteConnection } from '../../model/vpn.js';
import { groupBy } from '../../runtime/group-by.js';
import { recordFeatureUse } from '../cluster/feature-uses.js';
import { agentsOn } from '../gateways/agents.js';
import { type ConnectionNeeds, type Needs, unmetBy } from '../gateways/needs.js';
import { moveToCapableHost } from '../gateways/scheduler.js';
import { loadPlacements } from '../queries/placements.js';
import { writeEach } from '../queries/shared-statements.js';
import { type Creation, getAllVisible, lockAllVisible, type Request } from '../resources/collection.js';
import { IKE_POLICIES, IPSEC_POLICIES, SERVICES } from '../resources/sources.js';
import { type Seal, sealerFor } from '../secrets/requests.js';
import { beginHistories } from '../status/history.js';
import { insertRows } from '../store/rows.js';
import type { Row } from '../store/tables.js';

type NewConnections = readonly Creation<CreateOf<typeof siteConnection>>[];

/** The new connections of one service, and what has been locked for them. */
interface ServiceBatch {
  readonly service: Row<'vpnservices'>;
  readonly creations: NewConnections;
  readonly ikeOf: (id: string) => Row<'ikepolicies'>;
  readonly ipsecOf: (id: string) => Row<'ipsecpolicies'>;
  readonly seal: Seal;
}

interface Checked {
  readonly rows: readonly Row<'ipsec_site_connections'>[];
  readonly enabled: readonly ConnectionNeeds[];
}

/** Makes a collection's `createAll` from the function that checks the connections of one service. */
export function byService(
  check: (request: Request, batch: ServiceBatch) => Promise<Checked>,
): (request: Request, creations: NewConnections) => Promise<ReadonlyMap<string, string>> {
  return async (request, all) => {
    const { context, db } = request;
    const idsIn = (field: 'vpnservice_id' | 'ikepolicy_id' | 'ipsecpolicy_id'): string[] => [
      ...new Set(all.map(({ input }) => input[field])),
    ];
    const serviceIds = idsIn('vpnservice_id');
    const unlocked = serviceIds.map(await getAllVisible(request, SERVICES, serviceIds));
    const routerIds = [...new Set(unlocked.map(({ router_id }) => router_id))];
    await request.lock('routers', ...routerIds);
    const serviceOf = await getAllVisible(request, SERVICES, serviceIds);
    const ikeOf = await lockAllVisible(request, IKE_POLICIES, idsIn('ikepolicy_id'));
    const ipsecOf = await lockAllVisible(request, IPSEC_POLICIES, idsIn('ipsecpolicy_id'));
    const seal = await sealerFor(request);

    const byRouter = [...groupBy(serviceIds.map(serviceOf), ({ router_id }) => router_id).values()];
    for (let turn = 0; byRouter.some((services) => turn < services.length); turn++) {
      const services = byRouter.flatMap((each) => each[turn] ?? []);
      const checked = await writeEach(db, services, async (service) => {
        const creations = all.filter(({ input }) => input.vpnservice_id === service.id);
        return { service, ...(await check(request, { service, creations, ikeOf, ipsecOf, seal })) };
      });
      const rows = checked.flatMap((each) => each.rows);
      await insertRows(db, 'ipsec_site_connections', rows);
      for (const row of rows) await recordFeatureUse(db, context.now, 'ipsec_site_connections', row);
      await beginHistories(db, rows);
      const misplaced = await writeEach(db, checked, async ({ service: { router_id, flavor_id }, enabled }) => {
        await request.touchRouter(router_id);
        const added = { engine: engineOfFlavor(flavor_id), connections: enabled };
        return enabled.length > 0 && (await isUnmetByHost(request, router_id, added)) ? [{ router_id, added }] : [];
      });
      // One after another, as each move changes the hosts' loads, and may take other routers along.
      for (const { router_id, added } of misplaced.flat()) await moveToCapableHost(request, router_id, added);
    }
    await request.reconcile('batched');
    return new Map(all.map(({ input, base }) => [base.id, serviceOf(input.vpnservice_id).router_id]));
  };
}

async function isUnmetByHost({ context, db }: Request, routerId: string, needs: Needs): Promise<boolean> {
  const hosts = (await loadPlacements(db, routerId)).map(({ host }) => host);
  return (await agentsOn(context, db, hosts)).some((agent) => unmetBy(agent, needs) > 0);
}
