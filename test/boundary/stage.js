// A lab with the router of cases.js, which it takes from one configuration to the next through the API.
import { join } from 'node:path';
import { pidIn } from '../../dist/lab/files.js';
import { createNet, createRouter, createSite, flat } from '../../dist/lab/provisioning.js';
import { listLinks } from '../../dist/linux/ip.js';
import { namespaceExists } from '../../dist/linux/namespaces.js';
import { signal, terminate } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { network, port, router as routerResource } from '../../dist/model/network.js';
import { endpointGroup, ikePolicy, ipsecPolicy, siteConnection } from '../../dist/model/vpn.js';
import { until } from '../engine/rig.js';
import { routesOf } from '../engine/routed.js';
import { Cloud } from '../support/cloud.js';
import { start } from '../support/culvert.js';
import { installLibreswan } from '../support/libreswan.js';
import { PSK } from '../support/world.js';
import { FAR_ENDS, farAddress, insideLink, LANS, MACHINES, ROUTED_TO_US, UPLINK } from './addresses.js';
import { FarEnds, IKE, IPSEC, silence } from './far-ends.js';
import { acceptable, covers, familyOf, gatewayLink, lengthOf } from './model.js';
import { Pair } from './pair.js';
import { SPEAKERS, Speakers } from './speakers.js';

export const BRIDGES = { uplink: 'br-wan', a: 'br-a', b: 'br-b', other: 'br-other' };
const PID_FILES = { strongswan: 'ike/charon.pid', libreswan: 'pluto/pluto.pid' };

const addressesOf = ({ fixed_ips }) =>
  fixed_ips.map(({ ip_address }) => ip_address).sort((a, b) => familyOf(a) - familyOf(b));

export class Stage {
  farEnds = new FarEnds();
  speakers = new Speakers();
  /** By link, the MAC that packets from there are sent to. */
  macs = {};
  /** Set once the router has two gateways. Gateway n is on host n. */
  pair;
  #subnets = new Map();
  #groups = new Map();
  #links = [];
  /** The connections that exist, as the API made them. */
  #made = [];
  #turn = 0;

  /** A second gateway needs two `hosts`. */
  constructor({ provider, engine, hosts = 1 }) {
    Object.assign(this, { provider, engine });
    const { uplink: wan, ...lans } = BRIDGES;
    const config = `[culvert]\nengines = ${engine}\n[quotas]\nquota_endpoint_group = -1\n[ipsec]\nipsec_status_check_interval = 3600\n`;
    this.cloud = new Cloud({ provider, hosts, physicalNetworks: { wan, ...lans }, config });
  }

  async start() {
    if (this.engine === 'libreswan') await installLibreswan();
    const { api, topology, wan } = await this.cloud.start(1);
    const farAddresses = FAR_ENDS.flatMap((number) => [0, 1].map((family) => farAddress(number, family)));
    await this.farEnds.start(farAddresses, MACHINES.flat());
    await this.speakers.start(topology);
    for (const [link, subnets] of Object.entries(LANS)) {
      const addresses = subnets.flatMap(({ cidr, hosts }) => hosts.map((host) => `${host}/${lengthOf(cidr)}`));
      await topology.addHost(`host-${link}`, [{ bridge: BRIDGES[link], addresses }]);
      await silence(`host-${link}`);
      const owner = link === 'other' ? { project_id: 'other' } : {};
      const cidrs = subnets.map(({ cidr }) => cidr);
      const { subnetIds } = await createNet(api, { ...flat(link), ...owner }, cidrs);
      for (const [family, id] of subnetIds.entries()) this.#subnets.set(cidrs[family], id);
    }
    this.site = await createSite(api, 'here', wan.id, []);
    this.vpnAddresses = [[this.site.service.external_v4_ip, this.site.service.external_v6_ip]];
    this.policies = {
      ikepolicy_id: (await api.create(ikePolicy, IKE)).id,
      ipsecpolicy_id: (await api.create(ipsecPolicy, IPSEC)).id,
    };
    const [gateway, vpnGateway] = await Promise.all(
      ['router_gateway', 'vpn_router_gateway'].map(
        async (owner) => (await api.list(port, `device_owner=network:${owner}`))[0],
      ),
    );
    this.addresses = addressesOf(gateway);
    Object.assign(
      this.macs,
      { uplink: gateway.mac_address },
      vpnGateway && { [gatewayLink(0)]: vpnGateway.mac_address },
    );

    // Without SNAT, so that forged sources get through it.
    const other = await createRouter(api, wan.id, [], { project_id: 'other' });
    await this.#attach(other, 'other', 'add');
    await api.update(routerResource, other, {
      external_gateway_info: { network_id: wan.id, enable_snat: false },
      routes: ROUTED_TO_US.map((destination, family) => ({ destination, nexthop: this.addresses[family] })),
    });
    return this;
  }

  async addSecondGateway() {
    const pair = new Pair(this);
    const external = await pair.start();
    this.pair = pair;
    this.vpnAddresses[1] = addressesOf(external);
    this.macs[gatewayLink(1)] = external.mac_address;
  }

  /** The indexes of the router's gateways. */
  get gateways() {
    return [...this.vpnAddresses.keys()];
  }

  /** The router has no connection meanwhile. Gives it as the model takes it. */
  async setRouter({ snat, links, routes }) {
    const { api, wan } = this.cloud;
    const { routerId } = this.site;
    await api.update(routerResource, routerId, { routes: [] });
    for (const link of this.#links) if (!links.includes(link)) await this.#attach(routerId, link, 'remove');
    for (const link of links) if (!this.#links.includes(link)) await this.#attach(routerId, link, 'add');
    this.#links = links;
    await api.update(routerResource, routerId, {
      external_gateway_info: { network_id: wan.id, enable_snat: snat },
      routes: routes.map(({ cidr, nexthop }) => ({ destination: cidr, nexthop })),
    });
    const interfaces = [
      ...links.flatMap((link) => LANS[link].map(({ cidr, address }) => ({ link, cidr, address }))),
      ...UPLINK.map(({ cidr }, family) => ({ link: 'uplink', cidr, address: this.addresses[family] })),
    ];
    const gatewayAddresses =
      this.provider === 'l3' ? interfaces.map(({ address }) => address) : this.vpnAddresses.flat();
    return { provider: this.provider, snat, interfaces, routes, gatewayAddresses };
  }

  /** Replaces the connections, and waits until that has taken effect. Gives each with its far end and its child SAs. */
  async setConnections(connections) {
    const farEnds = this.#turn++ % 2 ? FAR_ENDS : FAR_ENDS.toReversed();
    const makers = [];
    for (const [index, each] of connections.entries()) makers.push(await this.#prepare(each, farEnds[index]));
    // With several, the daemon runs on through the change. One is always made last: an agent that has it has all.
    // They are made in turn, as their age counts, and one may name an earlier one's peer CIDRs.
    const inTurn = async () => {
      const rows = [];
      for (const make of makers.slice(0, -1)) rows.push(await make());
      return rows;
    };
    const former = this.#made;
    const [made] = await Promise.all([
      inTurn(),
      ...former.map(({ row }) => this.cloud.api.remove(siteConnection, row.id)),
    ]);
    this.#made = makers.length > 0 ? [...made, await makers.at(-1)()] : [];
    await this.speakers.serve([...former, ...this.#made]);

    const settled = [];
    for (const each of this.#made.toReversed()) settled.unshift({ ...each, childSas: await this.#settled(each) });
    for (const index of this.gateways) {
      if (settled.length === 0) await until('the firewall to go', () => this.#hasNoFirewall(index));
      await this.#withdrawn(former, index);
    }
    await this.speakers.serve(this.#made);
    // With two gateways, `elect` follows.
    if (this.provider === 'ovn' && !(this.pair && settled.length > 0)) await this.#ovnSettled();
    return settled;
  }

  /** Has the far ends withdraw routes, and disables the connections that are due. Those keep their former child SAs. */
  async withdraw(connections) {
    const next = connections.map((each) => {
      if (!each.bgp) return each;
      const state = each.bgp.disabledLater ? 'disabled' : each.state;
      return { ...each, state, bgp: { ...each.bgp, announced: each.bgp.kept } };
    });
    await this.speakers.serve(next);
    for (const { row } of connections.filter(({ state }, index) => state !== next[index].state)) {
      const { generation } = await this.cloud.update(row, { admin_state_up: false });
      const look = () => this.cloud.api.show(siteConnection, row.id);
      await until('a disabled connection to be observed', look, (now) => now.observed_generation === generation);
      if (this.provider === 'ovn') await this.#ovnSettled();
    }
    return next;
  }

  /** Waits until the gateway has heard all that the far ends announce. Gives each BGP connection with what it has `shown` as learned. */
  async hearRoutes(router, connections) {
    const heard = [];
    for (const each of connections) {
      const listens = each.bgp && each.state === 'up';
      heard.push(each.bgp ? { ...each, shown: listens ? await this.#learnedBy(router, each) : [] } : each);
    }
    // One pass of the agent sees which sessions have routes, and the next chooses among the tunnels by that.
    for (const index of this.gateways) {
      const asked = connections.find(({ bgp, gateway = 0 }) => bgp && gateway === index);
      const look = () => this.cloud.diagnose(asked.row);
      for (let pass = 0; asked && pass < 2; pass++) await until('a pass', look, ({ source }) => source === 'live');
    }
    return heard;
  }

  /** Has the router send to gateway `wanted`, if that has a tunnel. Gives the one that it sends to. */
  async elect(connections, wanted) {
    const active = await this.pair.settle(connections, wanted);
    await this.#ovnSettled();
    return active;
  }

  namespaceOf(gateway) {
    const { machine } = this.cloud.lab.hosts[gateway];
    return machine.labNameOf(`${this.provider === 'l3' ? 'qrouter' : 'qvpn'}-${this.site.routerId}`);
  }

  /** The agent stands still meanwhile, or it would start another. */
  async withDeadDaemon(gateway, work) {
    const host = this.cloud.lab.hosts[gateway];
    const pid = pidIn(this.cloud.routerFile(host, this.site.routerId, PID_FILES[this.engine]));
    signal(host.agent.pid, 'SIGSTOP');
    try {
      signal(pid, 'SIGKILL');
      await terminate(pid, 0);
      return await work();
    } finally {
      signal(host.agent.pid, 'SIGCONT');
    }
  }

  async destroy() {
    await this.speakers.destroy();
    await this.farEnds.destroy();
    await this.cloud.destroy();
  }

  async #attach(routerId, link, verb) {
    const { api } = this.cloud;
    for (const [family, { cidr }] of LANS[link].entries()) {
      const body = { subnet_id: this.#subnets.get(cidr) };
      const { port_id } = await api.request('PUT', `routers/${routerId}/${verb}_router_interface`, body);
      if (verb === 'add') this.macs[`${link} ${family}`] = (await api.show(port, port_id)).mac_address;
    }
  }

  /** Gives the function that makes the connection. */
  async #prepare(connection, farEnd) {
    const { local, peer, mode, outerFamily, extra = [], priority = null, localNat = [], peerNat = [] } = connection;
    const address = farAddress(mode === 'calling' ? 100 + farEnd : farEnd, outerFamily);
    const subnetIds = local.flatMap((cidr) => this.#subnets.get(cidr) ?? []);
    const { routed, hasInside, bgp, gateway } = connection;
    const inside = hasInside ? insideLink(farEnd, familyOf(peer[0])) : undefined;
    const attributes = {
      ...this.policies,
      vpnservice_id: this.site.service.id,
      local_ep_group_id: await this.#group('subnet', subnetIds),
      peer_ep_group_id: await this.#group('cidr', peer),
      ...{ peer_address: address, peer_id: address, psk: PSK, dpd: { action: 'disabled' } },
      extra_local_cidrs: extra,
      priority,
      // No run reaches this limit, so the model need not know of it.
      bandwidth_limit_mbps: farEnd % 3 === 0 ? null : 1000,
      local_nat: localNat.map((pair) => pair.join('=')),
      peer_nat: peerNat.map((pair) => pair.join('=')),
      admin_state_up: mode !== 'disabled',
      initiator: mode === 'waiting' ? 'response-only' : 'bi-directional',
      ...(gateway && { gateway_index: gateway }),
      ...(routed && { tunnel_type: 'route' }),
      ...(inside && { local_inside_address: `${inside.own}/${inside.length}`, peer_inside_address: inside.peer }),
      ...(bgp && { peer_asn: SPEAKERS.asn, bgp_max_prefixes: bgp.maxPrefixes }),
    };
    return async () => ({ ...connection, inside, row: await this.cloud.api.create(siteConnection, attributes) });
  }

  async #group(type, endpoints) {
    const key = endpoints.join();
    if (!this.#groups.has(key)) this.#groups.set(key, await this.cloud.api.create(endpointGroup, { type, endpoints }));
    return this.#groups.get(key).id;
  }

  /** A pair whose peer CIDR lies in its own local subnet carries nothing, and a daemon may refuse it. */
  async #settled({ row, state, routed, localNat = [], peerNat = [] }) {
    // With NAT such a pair does carry traffic. With two gateways, its SA decides what the other is told.
    const needsSas = Boolean(this.pair) || localNat.length + peerNat.length > 0;
    const isReady = ({ local, peer, state: seen }) =>
      (seen !== 'down') === (state === 'up') || (!routed && covers(local, peer));
    const look = async () => {
      const { source, events, pairs, child_sas } = await this.cloud.diagnose(row);
      const status = events.find(({ kind }) => kind === 'status')?.message;
      const undecided = needsSas && state === 'up' && child_sas.length === 0 && /^negotiating|^$/.test(status ?? '');
      const ready = source === 'live' && !status?.startsWith('daemon_failed') && !undecided && pairs.every(isReady);
      return { ready, source, status, pairs, child_sas };
    };
    return (await until(`a connection to be ${state}`, look, (seen) => seen.ready)).child_sas;
  }

  async #learnedBy(router, connection) {
    const { announced, maxPrefixes } = connection.bgp;
    const least = Math.min(acceptable(router, connection, announced).length, maxPrefixes);
    const look = async () => {
      // Only a pass of the agent finds that there is room again below the limit.
      const { bgp } = await this.cloud.diagnose(connection.row);
      return { state: bgp?.state, ...(await routesOf(this.cloud, connection.row)) };
    };
    const hasHeardAll = ({ state, learned, rejected }) =>
      state === 'established' &&
      learned.length >= least &&
      `${[...learned, ...rejected].sort()}` === `${announced.toSorted()}`;
    return (await until(`${connection.name} to hear ${announced}`, look, hasHeardAll)).learned;
  }

  /** A deleted BGP connection goes on carrying for a moment. Its device goes only after its place in the firewall. */
  async #withdrawn(connections, gateway) {
    const addresses = connections.flatMap(({ bgp, inside }) => (bgp ? `${inside.own}/${inside.length}` : []));
    if (addresses.length === 0 || this.#made.length === 0) return;
    const isGone = (links) => !links.some((link) => link.addresses.some((each) => addresses.includes(each)));
    const namespace = this.namespaceOf(gateway);
    if (namespace) await until('the deleted tunnels to go', () => listLinks(namespace), isGone);
  }

  async #hasNoFirewall(gateway) {
    const namespace = this.namespaceOf(gateway);
    if (!namespace || !(await namespaceExists(namespace))) return true;
    return this.provider === 'l3' && !(await run('nft', ['list', 'tables'], { namespace })).includes('culvert_vpn');
  }

  /** The server writes to OVN in order, so once a new network is there, all before it is. */
  async #ovnSettled() {
    const { cloud } = this;
    const { id } = await cloud.api.create(network, {});
    await cloud.nbctl('wait-until', 'Logical_Switch', `culvert-${id}`);
    await cloud.nbctl('--wait=hv', 'sync');
    // Open vSwitch keeps flows that it has cached for a moment longer.
    for (const { machine, chassis } of cloud.lab.hosts.slice(0, this.gateways.length)) {
      const vswitchd = join(machine.dir, 'ovs', `ovs-vswitchd.${chassis.vswitchd.pid}.ctl`);
      const { status, stderr } = await start('ovs-appctl', ['--target', vswitchd, 'revalidator/purge']).done;
      if (status !== 0) throw new Error(stderr);
    }
    await cloud.api.remove(network, id);
  }
}
