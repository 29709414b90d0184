import { checkAllowed } from '../../model/algorithms.js';
import { checkPolicies } from '../../model/connection-rules.js';
import { engineOfFlavor } from '../../model/engines.js';
import { ApiError } from '../../model/errors.js';
import { down, whyDisabled } from '../../model/status.js';
import { DEFAULT_DPD } from '../../model/vpn.js';
import { claimVisible, defineCollection, getRow, getVisible } from '../collection.js';
import { seekCapableHost } from '../scheduling/scheduler.js';
import { pskOf, sealPsk } from '../sharing/psks.js';
import { CONNECTIONS, IKE_POLICIES, IPSEC_POLICIES, SERVICES } from '../sources.js';
import { updateRow } from '../store/rows.js';
import { bit, type Db, type Row } from '../store/tables.js';
import { checkConnection, checkPeerName, peerCidrsOf } from './connection-checks.js';
import { connectionsOfRouter } from './desired-services.js';
import { beginHistory } from './history.js';
import { followConnections } from './status.js';

export const connections = defineCollection({
  ...CONNECTIONS,
  selfContained: true,
  presenter:
    async ({ cloud, caller }) =>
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
      psk: caller.role === 'reader' ? null : pskOf(cloud, row),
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
    }),

  async beforeCreate(cloud, caller, input) {
    const service = (db: Db): Promise<Row<'vpnservices'>> => getVisible({ db, caller }, SERVICES, input.vpnservice_id);
    await cloud.core?.refreshRouter(cloud, (await cloud.store.read(service)).router_id);
    await checkPeerName(cloud, input.peer_address, service);
  },

  async beforeUpdate(cloud, caller, id, { peer_address, local_ep_group_id }) {
    if (cloud.core) {
      const { router_id } = await cloud.store.read(async (db) =>
        getRow(db, SERVICES, (await getVisible({ db, caller }, CONNECTIONS, id)).vpnservice_id),
      );
      // Other changes, such as of the key, go through while the core is away.
      await (local_ep_group_id ? cloud.core.refreshRouter(cloud, router_id) : cloud.core.knowRouter(cloud, router_id));
    }
    if (peer_address === undefined) return;
    await checkPeerName(cloud, peer_address, async (db) => {
      const row = await getVisible({ db, caller }, CONNECTIONS, id);
      // A name that is sent again unchanged is no reason to refuse an update while DNS is away.
      return row.peer_address === peer_address ? undefined : getRow(db, SERVICES, row.vpnservice_id);
    });
  },

  async create(request, { psk, dpd, ...input }, origin) {
    const { cloud, db } = request;
    await request.touchRouter((await getVisible(request, SERVICES, input.vpnservice_id)).router_id);
    const service = await getRow(db, SERVICES, input.vpnservice_id);
    const ike = await claimVisible(request, IKE_POLICIES, input.ikepolicy_id);
    const ipsec = await claimVisible(request, IPSEC_POLICIES, input.ipsecpolicy_id);
    for (const policy of [ike, ipsec]) checkAllowed(policy, cloud.settings.forbiddenAlgorithms);
    checkPolicies(ike, ipsec);
    if (service.status === 'ERROR') {
      throw new ApiError('VPNGatewayNotReady', `VPN service ${service.id} has no gateway until an agent is alive.`);
    }

    const disabled = whyDisabled(input.admin_state_up, service.admin_state_up === 1);
    const { reason, detail } =
      disabled ?? down(input.initiator === 'response-only' ? 'waiting_for_peer' : 'negotiating');
    const row = {
      ...origin,
      ...input,
      peer_cidrs: JSON.stringify(input.peer_cidrs),
      sealed_psk: await sealPsk(request, origin.id, psk),
      route_mode: 'static',
      auth_mode: 'psk',
      dpd_action: dpd.action ?? DEFAULT_DPD.action,
      dpd_interval: dpd.interval ?? DEFAULT_DPD.interval,
      dpd_timeout: dpd.timeout ?? DEFAULT_DPD.timeout,
      admin_state_up: bit(input.admin_state_up),
      status: disabled ? 'DOWN' : 'PENDING_CREATE',
      status_reason: reason,
      status_detail: detail,
      status_changed_at: new Date(origin.created_at).toISOString(),
    } as const;
    await checkConnection(request, service, row);
    await db.insertInto('ipsec_site_connections').values(row).execute();
    await beginHistory(db, row.id, row, row.status_changed_at);
    const own = { engine: engineOfFlavor(service.flavor_id), policies: [{ ikepolicy: ike, ipsecpolicy: ipsec }] };
    if (!disabled) await seekCapableHost(request, service.router_id, own);
  },

  async update(request, row, { psk, dpd, peer_cidrs, admin_state_up, ...input }) {
    const service = await getRow(request.db, SERVICES, row.vpnservice_id);
    await request.touchRouter(service.router_id);
    const changes = {
      ...input,
      peer_cidrs: peer_cidrs ? JSON.stringify(peer_cidrs) : row.peer_cidrs,
      sealed_psk: psk === undefined ? row.sealed_psk : await sealPsk(request, row.id, psk),
      dpd_action: dpd?.action ?? row.dpd_action,
      dpd_interval: dpd?.interval ?? row.dpd_interval,
      dpd_timeout: dpd?.timeout ?? row.dpd_timeout,
      admin_state_up: bit(admin_state_up) ?? row.admin_state_up,
    };
    await checkConnection(request, service, { ...row, ...changes }, row);
    await updateRow(request.db, 'ipsec_site_connections', row.id, changes);
    if (changes.admin_state_up > row.admin_state_up) await seekCapableHost(request, service.router_id);
  },

  async release(request, row) {
    const { db } = request;
    const service = await getRow(db, SERVICES, row.vpnservice_id);
    await request.touchRouter(service.router_id);
    const siblings = (await connectionsOfRouter(db, service.router_id)).filter(
      (other) => other.vpnservice_id === service.id && other.id !== row.id,
    );
    await followConnections(db, service.id, siblings);
  },
});
