// The two gateways of the stage's router: has one of them elected, and waits until each knows what the other can carry.

import { RULE_PRIORITIES, TABLES } from '../../dist/agent/ike/routing-plan.js';
import { FIRST_GROUP_TAG, tagsOf } from '../../dist/agent/routing/twin/egress.js';
import { pidIn, textOf } from '../../dist/lab/files.js';
import { listLinks } from '../../dist/linux/ip.js';
import { signal } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { port } from '../../dist/model/network.js';
import { vpnService } from '../../dist/model/vpn.js';
import { until } from '../engine/rig.js';
import { start } from '../support/culvert.js';
import { TRANSIT } from './addresses.js';

const BOTH = [0, 1];
const SHARED = TRANSIT.map(({ shared }) => shared);

function tablesAmong(theirs) {
  const tags = tagsOf(theirs.map(({ row }) => row.id));
  return ({ row }) => TABLES.twin + tags.get(row.id);
}

const carries = ({ state, childSas, shown }) => state === 'up' && childSas.length > 0 && shown?.length !== 0;

export class Pair {
  /** By gateway, the MAC by which the other knows it. */
  macs;
  #stage;
  #settledAt;

  constructor(stage) {
    this.#stage = stage;
  }

  /** Gives the router its second gateway, on the second host. Returns that gateway's external port. */
  async start() {
    const { cloud, site } = this.#stage;
    const host = cloud.lab.hosts[1];
    await host.agent.start();
    await until('the second agent', async () => (await cloud.agentOn(host))?.alive);
    await cloud.api.update(vpnService, site.service.id, { gateway_count: 2 });
    const named = async (name) => (await cloud.api.list(port, `name=${name}`))[0];
    const transit = await Promise.all(['', '-1'].map((suffix) => named(`vpn-ns-${site.routerId}${suffix}`)));
    this.macs = transit.map(({ mac_address }) => mac_address);
    return named(`vpn-gw-${site.routerId}-1`);
  }

  /**
   * Gives the gateway that the router then sends to: `wanted`, unless only the other has a tunnel. If neither has one, it
   * makes no difference. A BGP connection has what it has `shown` as learned.
   */
  async settle(connections, wanted) {
    for (const index of BOTH) {
      const theirs = connections.filter(({ gateway, state }) => gateway !== index && state !== 'disabled');
      const what = `gateway ${index} to know the other's tunnels, in the tables ${theirs.map(tablesAmong(theirs))}`;
      await until(what, ...this.#knowledgeOf(index, theirs));
    }
    const standing = BOTH.filter((index) => connections.some((each) => each.gateway === index && carries(each)));
    let active = await this.#elected(standing);
    while (standing.includes(wanted) && active !== wanted) {
      signal(pidIn(this.#file(active, 'vrrp/keepalived.pid')), 'SIGTERM');
      await until('the other gateway to take the address', () => this.#holds(wanted));
      active = await this.#elected(standing);
    }
    this.#settledAt = await this.#history();
    if (active === undefined) return wanted;
    const { cloud } = this.#stage;
    const nextHops = () => cloud.northbound('Logical_Router_Policy', 'nexthops');
    // It has no next hop at all if every peer CIDR lies within a LAN.
    const isOwn = (hop) => TRANSIT.some(({ gateways }) => gateways.includes(hop));
    await until('the router to send to the shared address', nextHops, (all) => !all.some(isOwn));
    const bindings = async () =>
      (await cloud.sbctl('--format=csv', '--data=bare', '--columns=ip,mac', 'list', 'MAC_Binding'))
        .split('\n')
        .map((line) => line.split(','))
        .filter(([address]) => SHARED.includes(address));
    await until("the router to have the holder's MAC", bindings, (all) =>
      all.every(([, mac]) => mac === this.macs[active]),
    );
    return active;
  }

  /** Whether there has been an election since they settled, or the two have lost each other. */
  async wasDisturbed() {
    return this.#settledAt !== (await this.#history());
  }

  async #history() {
    const parts = BOTH.map(async (index) => [
      textOf(this.#file(index, 'vrrp/keepalived.state')),
      await this.#sessions(index),
    ]);
    return JSON.stringify(await Promise.all(parts));
  }

  #file(index, path) {
    const { cloud, site } = this.#stage;
    return cloud.routerFile(cloud.lab.hosts[index], site.routerId, path);
  }

  async #sessions(index) {
    const asking = start('birdc', ['-s', 'bird.ctl', 'show protocols "twin*"'], { cwd: this.#file(index, 'bgp') });
    return (await asking.done).stdout.match(/^twin.*/gm) ?? [];
  }

  async #holds(index) {
    const links = await listLinks(this.#stage.namespaceOf(index));
    return links.some(({ addresses }) => addresses.includes(`${SHARED[0]}/32`));
  }

  /** Waits until just these gateways stand for election. Gives the winner. */
  async #elected(standing) {
    const { cloud, site } = this.#stage;
    const look = async () => ({
      roles: (await cloud.api.show(vpnService, site.service.id)).gateways.map(({ role }) => role),
      holders: await Promise.all(BOTH.map((index) => this.#holds(index))),
    });
    const isDecided = ({ roles, holders }) =>
      holders.filter(Boolean).length === Math.min(standing.length, 1) &&
      BOTH.every(
        (index) => roles[index] === (standing.includes(index) ? (holders[index] ? 'active' : 'standby') : null),
      );
    const { holders } = await until(`an election among gateways ${standing}`, look, isDecided);
    return BOTH.find((index) => holders[index]);
  }

  /** A probe and a test for `until`. The gateway has a table for each of `theirs`, with routes if that carries. */
  #knowledgeOf(index, theirs) {
    const tableOf = tablesAmong(theirs);
    const look = async () => {
      const namespace = this.#stage.namespaceOf(index);
      if (!namespace) return undefined;
      const tables = {};
      for (const family of BOTH) {
        const list = async (...words) =>
          JSON.parse(await run('ip', [['-4', '-6'][family], '-json', ...words], { namespace }));
        const routes = await list('route', 'show', 'table', 'all', 'protocol', 'bird');
        const asCidr = ({ dst }) =>
          dst === 'default' ? ['0.0.0.0/0', '::/0'][family] : dst.includes('/') ? dst : `${dst}/${[32, 128][family]}`;
        for (const { table } of await list('rule', 'show', 'priority', `${RULE_PRIORITIES.twin}`))
          if (table > TABLES.twin && table < TABLES.twin + FIRST_GROUP_TAG)
            tables[table] = routes.filter((route) => route.table === table).map(asCidr);
      }
      return { tables, sessions: Object.keys(tables).length === theirs.length ? await this.#sessions(index) : [] };
    };
    const isKnown = (routes, connection) =>
      connection.shown
        ? `${routes.toSorted()}` === `${connection.shown.toSorted()}`
        : routes.length > 0 === carries(connection);
    const knowsAll = (seen) =>
      seen?.sessions.length > 0 &&
      seen.sessions.every((line) => line.includes('Established')) &&
      theirs.every((each) => seen.tables[tableOf(each)] && isKnown(seen.tables[tableOf(each)], each));
    return [() => look().catch((error) => ({ sessions: [], error: error.message })), knowsAll];
  }
}
