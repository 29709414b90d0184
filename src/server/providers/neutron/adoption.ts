/** Takes over a router for which stock VPNaaS has created ports and a transit network. */

import { FIRST_GATEWAY } from '../../queries/gateways.js';
import { updateRow } from '../../store/rows.js';
import type { Db } from '../../store/tables.js';
import { ensureRouter, placeholderNetwork, placeholderSubnet } from './placeholders.js';
import { markDue, portColumnsOf } from './sync-state.js';

/** The network of the subnets that have not been read from Neutron yet. */
const UNKNOWN_NETWORK = '00000000-0000-0000-0000-000000000000';

export interface StockRouter {
  readonly routerId: string;
  /** The project of the router, or of any of its services. It is replaced once the router is read from Neutron. */
  readonly projectId: string;
  /** The `host` of the agent in `routervpnagentbindings`, which is the gateway port's `binding:host_id`. */
  readonly host: string | null;
  /** From `vpn_ext_gws`. What is null is looked for by its name, and made if it is not there. */
  readonly gatewayPortId: string | null;
  readonly transitPortId: string | null;
  readonly transitNetworkId: string | null;
  /** The `subnet_id` of each of its services that has one. Subnets in endpoint groups need no row. */
  readonly subnetIds: readonly string[];
}

/**
 * Writes what the rows of `vpnservices` refer to. Call it in `store.write`, in the same transaction as the router's
 * services and connections and before them; those are plain inserts, with their `external_v4_ip` and `status`. It
 * needs no `Change`, contacts nothing, and may be repeated, which puts the router on `host` again.
 *
 * A server then reads the rest from Neutron. Until it has, it answers an agent's fetch of this router with an error,
 * so the tunnels stay as they are. The database must be for this profile: see `checkProvider` and `checkNetworkCore`.
 */
export async function adoptRouter(db: Db, router: StockRouter, now: number): Promise<void> {
  const { routerId, host } = router;
  const ports = { index: FIRST_GATEWAY, external: router.gatewayPortId, transit: router.transitPortId };
  await ensureRouter(db, routerId, router.projectId, now);
  await updateRow(db, 'routers', routerId, { transit_network_id: router.transitNetworkId });
  await db
    .updateTable('neutron_routers')
    .set({ ...portColumnsOf([ports]), claimed: 1 })
    .where('router_id', '=', routerId)
    .execute();
  await markDue(db, routerId);

  const slot = await db
    .selectFrom('placements')
    .selectAll()
    .where('router_id', '=', routerId)
    .executeTakeFirstOrThrow();
  if (slot.host !== host) {
    await db
      .updateTable('placements')
      .set({ host, epoch: slot.epoch + 1, report_sequence: 0 })
      .where('router_id', '=', routerId)
      .execute();
  }

  for (const id of router.subnetIds) {
    if (await db.selectFrom('subnets').select('id').where('id', '=', id).executeTakeFirst()) continue;
    if (!(await db.selectFrom('networks').select('id').where('id', '=', UNKNOWN_NETWORK).executeTakeFirst())) {
      await db.insertInto('networks').values(placeholderNetwork(UNKNOWN_NETWORK, now)).execute();
    }
    await db
      .insertInto('subnets')
      .values(placeholderSubnet(id, UNKNOWN_NETWORK, now))
      .execute();
  }
}
