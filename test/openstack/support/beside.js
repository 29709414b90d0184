/*
 * Culvert beside the Neutron of a stock cloud.
 *
 *   clients ── HAProxy :9698, with packaging/haproxy.cfg ─┬─ culvert server :9701, :9702 ── Neutron
 *                                                         └─ Neutron :9696
 */

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '../../../dist/client/api-client.js';
import { exchange } from '../../../dist/client/http.js';
import { withToken } from '../../../dist/client/login.js';
import { waitFor } from '../../../dist/runtime/wait.js';
import { PATIENT } from './stock.js';

/** Neutron lets agents be pinged only twice in its own `agent_down_time`. */
export const OPTIONS = ['--no-vpn', '--set', 'agent_down_time=6', '--set', 'pagination_max_limit=-1'];
export const FRONT = 'http://192.0.2.1:9698';

export class Beside {
  constructor(stock) {
    this.stock = stock;
    const patient = (user) => withToken(stock.env[`TOKEN_${user.toUpperCase()}`], { timeoutMs: PATIENT.timeoutMs });
    [this.admin, this.member, this.other] = ['admin', 'member', 'other'].map(
      (user) => new Client(FRONT, patient(user)),
    );
  }

  /** Writes the configuration, for an empty database. `more` goes to the servers. */
  async prepare(more = '') {
    const { stock } = this;
    const { DATABASE_URL, TRANSPORT_URL, OVN_SB_DB, OS_AUTH_URL, NEUTRON_URL } = stock.env;
    const socket = `--socket=${stock.dir}/ctl/mysql.sock`;
    await stock.run('ctl', 'mariadb', socket, '-e', 'drop database if exists culvert; create database culvert');
    const common = `[DEFAULT]
transport_url = ${TRANSPORT_URL}
agent_down_time = 30
[culvert]
provider = ovn
[ovn]
ovn_sb_connection = ${OVN_SB_DB}
`;
    this.common = stock.write('culvert.conf', common);
    const server = `[DEFAULT]
auth_strategy = keystone
allow_automatic_vpnagent_failover = true
[oslo_middleware]
enable_proxy_headers_parsing = true
[database]
connection = ${DATABASE_URL.replace(/neutron$/, 'culvert')}
[keystone_authtoken]
auth_url = ${OS_AUTH_URL}
username = neutron
password = secret
project_name = service
[culvert]
network_core = neutron
neutron_url = ${NEUTRON_URL}
neutron_check_interval = 10
neutron_timeout = 75
psk_key_file = ${join(stock.dir, 'ctl', 'psk.key')}
`;
    const files = [this.common, stock.write('culvert-server.conf', server), stock.write('culvert-more.conf', more)];
    this.serverFlags = files.flatMap((file) => ['--config-file', file]);
    await this.#startAfresh();
    return this;
  }

  /** An earlier file's servers and agents belong to the database that is gone, and would refuse the new one. */
  async #startAfresh() {
    for (const n of [1, 2]) {
      for (const [node, flags] of [
        ['ctl', [...this.serverFlags, '--state-dir', this.#stateOf('ctl', n)]],
        [`host${n}`, this.agentArguments(n).slice(1)],
      ]) {
        if (!['cloud.id', 'agent-cloud.id'].some((name) => existsSync(join(this.#stateOf(node, n), name)))) continue;
        const { status, stderr } = await this.stock.culvert(node, 'start-afresh', '--yes', ...flags);
        if (status !== 0) throw new Error(`start-afresh on ${node}: ${stderr}`);
      }
    }
  }

  /** `n` is 1 or 2. */
  async startServer(n = 1, ...more) {
    const flags = [...this.serverFlags, '--listen', `127.0.0.1:970${n}`, '--state-dir', this.#stateOf('ctl', n)];
    const server = await this.stock.spawnCulvert('ctl', `culvert-server${n}`, 'server', ...flags, ...more);
    await server.says(/The server is ready/);
    return server;
  }

  /** Only the addresses of the shipped file are changed. */
  async startProxy(servers = 1) {
    const config = readFileSync(new URL('../../../packaging/haproxy.cfg', import.meta.url), 'utf8')
      .replace(':9696', ':9698')
      .replace('127.0.0.1:9695', '192.0.2.1:9696')
      .replace(/server culvert-1 .*/, 'server culvert-1 127.0.0.1:9701\n    server culvert-2 127.0.0.1:9702');
    const proxy = await this.stock.spawn('ctl', 'haproxy', 'haproxy', '-f', this.stock.write('haproxy.cfg', config));
    if (servers < 2) await proxy.says(/culvert-2 is DOWN/);
    await waitFor('HAProxy', () => this.admin.request('GET', 'vpn/vpnservices').catch(() => false), PATIENT);
    return proxy;
  }

  agentArguments(n) {
    const local = this.stock.write(
      `culvert-agent${n}.conf`,
      `[ovs]\novsdb_connection = unix:${this.stock.dir}/host${n}/db.sock\n`,
    );
    const files = ['--config-file', this.common, '--config-file', local];
    return ['agent', ...files, '--host', `vpn-host-${n}`, '--state-dir', this.#stateOf(`host${n}`, n)];
  }

  async startAgent(n) {
    const agent = await this.stock.spawnCulvert(`host${n}`, `vpn-agent${n}`, ...this.agentArguments(n));
    await agent.says(/The agent has started/);
    await this.agentIs(n, true);
    return agent;
  }

  async startStockAgent(n) {
    const config = join(this.stock.dir, 'etc', `agent${n}.conf`);
    const agent = await this.stock.spawn(`host${n}`, `vpn-agent${n}`, 'neutron-ovn-vpn-agent', '--config-file', config);
    await this.agentIs(n, true);
    return agent;
  }

  /** Waits until the agent of host `n` is, or is not, alive, and gives it. */
  agentIs(n, alive) {
    const path = `agents?agent_type=VPN%20Agent&host=vpn-host-${n}&alive=${alive}`;
    return waitFor(
      `agent ${n} to have alive: ${alive}`,
      async () => (await this.admin.request('GET', path)).agents[0],
      PATIENT,
    );
  }

  async hostOf(routerId) {
    return (await this.admin.request('GET', `routers/${routerId}/vpn-agents`)).agents[0]?.host;
  }

  /** Points the catalog's network endpoints at `url`. */
  async publish(url) {
    const { OS_AUTH_URL, TOKEN_ADMIN } = this.stock.env;
    const ask = async (method, path, body) =>
      JSON.parse(
        (await exchange({ method, url: `${OS_AUTH_URL}/${path}`, headers: { 'x-auth-token': TOKEN_ADMIN }, body }))
          .text,
      );
    const [service] = (await ask('GET', 'services?type=network')).services;
    for (const { id } of (await ask('GET', `endpoints?service_id=${service.id}`)).endpoints) {
      await ask('PATCH', `endpoints/${id}`, { endpoint: { url } });
    }
  }

  #stateOf(node, n) {
    return join(this.stock.dir, node, `culvert${n}`);
  }
}
