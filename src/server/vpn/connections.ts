/** IPsec site connections. Every write touches the service's router, which orders the writes of one router's VPN. */
import { isDeepStrictEqual } from 'node:util';
import { checkAllowed } from '../../model/algorithms.js';
import { checkPolicies } from '../../model/connection-rules.js';
import { engineOfFlavor } from '../../model/engines.js';
import { ApiError } from '../../model/errors.js';
import type { CreateOf } from '../../model/resource.js';
import { down, whyDisabled } from '../../model/status.js';
import { DEFAULT_DPD, type siteConnection } from '../../model/vpn.js';
import { memoize } from '../../runtime/memoize.js';
import { recordFeatureUse } from '../cluster/feature-uses.js';
import type { RouterLookUp, ServerContext } from '../core/context.js';
import { type ConnectionNeeds, connectionNeeds } from '../gateways/needs.js';
import { moveToCapableHost } from '../gateways/scheduler.js';
import { connectionsOfRouter, peerCidrsOf } from '../queries/connections.js';
import { type BaseColumns, defineCollection, getRow, getVisible, lockVisible } from '../resources/collection.js';
import { CONNECTIONS, IKE_POLICIES, IPSEC_POLICIES, SERVICES } from '../resources/sources.js';
import { SECRETS } from '../secrets/columns.js';
import { revealSecret, sealerFor } from '../secrets/requests.js';
import { beginHistories } from '../status/history.js';
import { deriveServiceStatus } from '../status/status.js';
import { updateRow } from '../store/rows.js';
import { bit, type Db, type Row } from '../store/tables.js';
import { checkPeerName, connectionChecker } from './connection-checks.js';
import { FIRST_GENERATION } from './generation.js';

export const connections = defineCollection({
  ...CONNECTIONS,
  selfContained: true,
  presenter:
    async ({ context, caller }) =>
    (row) => ({
      name: row.name,
      description: row.description,
      vpnservice_id: row.vpnservice_id,
      ikepolicy_id: row.ikepolicy_id,
      ipsecpolicy_id: row.ipsecpolicy_id,
      local_ep_group_id: row.local_ep_group_id,
      peer_ep_group_id: row.peer_ep_group_id,
      peer_cidrs: peerCidrsOf(row),
      peer_address: row.peer_address,
      peer_id: row.peer_id,
      local_id: row.local_id,
      psk: caller.role === 'reader' ? null : pskOf(context, row),
      mtu: row.mtu,
      initiator: row.initiator,
      route_mode: row.route_mode,
      auth_mode: row.auth_mode,
      dpd: { action: row.dpd_action, interval: row.dpd_interval, timeout: row.dpd_timeout },
      admin_state_up: row.admin_state_up === 1,
      status: row.status,
      status_reason: row.status_reason,
      status_detail: row.status_detail,
      status_changed_at: row.status_changed_at,
      generation: row.generation,
      observed_generation: row.observed_generation,
    }),

  async beforeCreate(context, caller, input) {
    const service = (db: Db): Promise<Row<'vpnservices'>> => getVisible({ db, caller }, SERVICES, input.vpnservice_id);
    await context.core.refreshRouter(context, async (db) => (await service(db)).router_id);
    await checkPeerName(context, input.peer_address, service);
  },

  async beforeUpdate(context, caller, id, { peer_address, local_ep_group_id }) {
    const router: RouterLookUp = async (db) =>
      (await getRow(db, SERVICES, (await getVisible({ db, caller }, CONNECTIONS, id)).vpnservice_id)).router_id;
    // Only new local subnets need fresh rows. Other changes, such as a new key, go through while Neutron is down.
    if (local_ep_group_id) await context.core.refreshRouter(context, router);
    else await context.core.refreshUnreadRouter(context, router);
    if (peer_address === undefined) return;
    await checkPeerName(context, peer_address, async (db) => {
      const row = await getVisible({ db, caller }, CONNECTIONS, id);
      // A name that is sent again unchanged is no reason to refuse an update while DNS is down.
      return row.peer_address === peer_address ? undefined : getRow(db, SERVICES, row.vpnservice_id);
    });
  },

  groupOf: (input) => input.vpnservice_id,
  async createAll(request, creations) {
    const { context, db } = request;
    const serviceId = creations[0]?.input.vpnservice_id ?? '';
    await request.touchRouter((await getVisible(request, SERVICES, serviceId)).router_id);
    const service = await getRow(db, SERVICES, serviceId);
    const ikeOf = memoize((id) => lockVisible(request, IKE_POLICIES, id));
    const ipsecOf = memoize((id) => lockVisible(request, IPSEC_POLICIES, id));
    // Policies are locked in one order, or two transactions could each wait for a policy that the other holds.
    for (const id of creations.map(({ input }) => input.ikepolicy_id).sort()) await ikeOf(id);
    for (const id of creations.map(({ input }) => input.ipsecpolicy_id).sort()) await ipsecOf(id);
    const seal = await sealerFor(request);
    const check = connectionChecker(request, service);

    const rows: Row<'ipsec_site_connections'>[] = [];
    const enabled: ConnectionNeeds[] = [];
    for (const { input, base } of creations) {
      const [ikepolicy, ipsecpolicy] = [await ikeOf(input.ikepolicy_id), await ipsecOf(input.ipsecpolicy_id)];
      for (const policy of [ikepolicy, ipsecpolicy]) checkAllowed(policy, context.settings.forbiddenAlgorithms);
      checkPolicies(ikepolicy, ipsecpolicy);
      if (service.status === 'ERROR') {
        throw new ApiError('VPNGatewayNotReady', `VPN service ${service.id} has no gateway until an agent is alive.`);
      }
      const row = newRow(input, base, service, seal(SECRETS.psk, base.id, input.psk));
      await check(row);
      rows.push(row);
      if (row.status_reason !== 'admin_disabled') enabled.push(connectionNeeds(row, { ikepolicy, ipsecpolicy }));
    }
    await db.insertInto('ipsec_site_connections').values(rows).execute();
    for (const row of rows) await recordFeatureUse(db, context.now, 'ipsec_site_connections', row);
    await beginHistories(db, rows);
    const added = { engine: engineOfFlavor(service.flavor_id), connections: enabled };
    if (enabled.length > 0) await moveToCapableHost(request, service.router_id, added);
  },

  async update(request, row, { psk, dpd, peer_cidrs, admin_state_up, ...input }) {
    const service = await getRow(request.db, SERVICES, row.vpnservice_id);
    await request.touchRouter(service.router_id);
    const changes = {
      ...input,
      peer_cidrs: peer_cidrs ? JSON.stringify(peer_cidrs) : row.peer_cidrs,
      sealed_psk:
        psk === undefined || psk === pskOf(request.context, row)
          ? row.sealed_psk
          : (await sealerFor(request))(SECRETS.psk, row.id, psk),
      dpd_action: dpd?.action ?? row.dpd_action,
      dpd_interval: dpd?.interval ?? row.dpd_interval,
      dpd_timeout: dpd?.timeout ?? row.dpd_timeout,
      admin_state_up: bit(admin_state_up) ?? row.admin_state_up,
    };
    await connectionChecker(request, service, row)({ ...row, ...changes });
    const generation = row.generation + (affectsTunnel(row, changes) ? 1 : 0);
    await updateRow(request.db, 'ipsec_site_connections', row.id, { ...changes, generation });
    const after = { ...row, ...changes };
    const featuresChanged = await recordFeatureUse(
      request.db,
      request.context.now,
      'ipsec_site_connections',
      after,
      row,
    );
    if (featuresChanged || changes.admin_state_up > row.admin_state_up)
      await moveToCapableHost(request, service.router_id);
  },

  async release(request, row) {
    const { db } = request;
    const service = await getRow(db, SERVICES, row.vpnservice_id);
    await request.touchRouter(service.router_id);
    const siblings = (await connectionsOfRouter(db, service.router_id)).filter(
      (other) => other.vpnservice_id === service.id && other.id !== row.id,
    );
    await deriveServiceStatus(db, service.id, siblings);
  },
});

function affectsTunnel(row: Row<'ipsec_site_connections'>, changes: Partial<Row<'ipsec_site_connections'>>): boolean {
  const { name, description } = row;
  return !isDeepStrictEqual(row, { ...row, ...changes, name, description });
}

function pskOf(context: ServerContext, row: Row<'ipsec_site_connections'>): string {
  return revealSecret(context, SECRETS.psk, row.id, row.sealed_psk);
}

function newRow(
  { psk: _, dpd, ...input }: CreateOf<typeof siteConnection>,
  base: BaseColumns,
  service: Row<'vpnservices'>,
  sealed_psk: string,
): Row<'ipsec_site_connections'> {
  const disabled = whyDisabled(input.admin_state_up, service.admin_state_up === 1);
  const { reason, detail } = disabled ?? down(input.initiator === 'response-only' ? 'waiting_for_peer' : 'negotiating');
  return {
    ...base,
    ...input,
    ...FIRST_GENERATION,
    peer_cidrs: JSON.stringify(input.peer_cidrs),
    sealed_psk,
    route_mode: 'static',
    auth_mode: 'psk',
    dpd_action: dpd.action ?? DEFAULT_DPD.action,
    dpd_interval: dpd.interval ?? DEFAULT_DPD.interval,
    dpd_timeout: dpd.timeout ?? DEFAULT_DPD.timeout,
    admin_state_up: bit(input.admin_state_up),
    status: disabled ? 'DOWN' : 'PENDING_CREATE',
    status_reason: reason,
    status_detail: detail,
    awaits_route: 0,
    status_changed_at: new Date(base.created_at).toISOString(),
  };
}
