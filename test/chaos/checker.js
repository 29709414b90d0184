// Holds the cloud to its promises, from the outside: the API, swanctl, OVN's tools, pings and a capture.
import { setTimeout as sleep } from 'node:timers/promises';
import { deleteEverything } from '../../dist/lab/tenancy.js';
import { ping } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { audit } from '../support/audit.js';
import { Stream } from '../support/stream.js';
import { PSK } from '../support/world.js';

export class Checker {
  #patienceMs;
  #cloud;
  #tenants;
  #streams;
  #capture;
  #mustLoseNone;
  #packets = 0;
  #harmless = { rounds: 0, pings: 0 };

  constructor(cloud, tenants, patienceMs) {
    this.#patienceMs = patienceMs;
    this.#cloud = cloud;
    this.#tenants = tenants;
  }

  async start() {
    const { sites, standingPeer } = this.#tenants;
    this.#streams = sites.map(({ guest }) => new Stream(guest, standingPeer.host, 50));
    await this.#flowing();
    this.#capture = await this.#cloud.capture();
    return this;
  }

  /** In a `harmless` round, no ping may be lost. */
  begin(harmless) {
    for (const stream of this.#streams) stream.replies.splice(0, stream.replies.length - 1);
    this.#mustLoseNone = harmless;
  }

  /** Once every fault is mended. Gives the broken promises. */
  async judge() {
    const cloud = this.#cloud;
    const found = await this.#eventually(async () => [
      ...(await this.#agentsDown()),
      ...(await this.#untrue()),
      ...(await this.#gatewaysHeldTwice()),
      ...(await audit(cloud)),
    ]);
    found.push(...(await this.#tenants.lostWrites(cloud.api)));
    if (found.length === 0)
      found.push(...(await this.#flowing()), ...(await this.#eventually(() => this.#carryWrongly())));
    if (this.#mustLoseNone) {
      const lost = this.#streams.reduce((sum, stream) => sum + stream.lostSince(0), 0);
      if (lost > 0) found.push(`${lost} pings were lost to faults of the servers, the broker and the database alone`);
      this.#harmless.rounds += 1;
      this.#harmless.pings += this.#streams.reduce((sum, stream) => sum + stream.replies.length - 1, 0);
    }
    // The next one starts first, so that the wire is never unwatched.
    const ending = this.#capture;
    this.#capture = await cloud.capture();
    const { esp, clear } = await ending.stop();
    this.#packets += esp;
    const leaks = clear.filter((line) => /\b10\.\d+\.\d+\.\d+/.test(line));
    return leaks.length > 0 ? [...found, `${leaks.length} packets left in clear, such as: ${leaks[0]}`] : found;
  }

  /** Deletes everything, after which nothing may be left. */
  async finish() {
    this.stop();
    await this.#capture.stop();
    await deleteEverything(this.#cloud.api);
    return this.#eventually(() => audit(this.#cloud));
  }

  summary() {
    const { rounds, pings } = this.#harmless;
    return `${this.#packets} ESP packets captured; ${pings} pings in ${rounds} rounds that must lose none`;
  }

  stop() {
    for (const stream of this.#streams) stream.stop();
  }

  async #eventually(look) {
    const deadline = performance.now() + this.#patienceMs;
    for (;;) {
      const found = await look().catch((error) => [error.message]);
      if (found.length === 0 || performance.now() > deadline) return found;
      await sleep(250);
    }
  }

  async #flowing() {
    const silent = (stream, index) =>
      stream.flows(3, this.#patienceMs).then(
        () => [],
        () => `the standing tunnel of guest-${index} carries nothing`,
      );
    return (await Promise.all(this.#streams.map(silent))).flat();
  }

  async #agentsDown() {
    const views = await Promise.all(
      [0, 1].map((server) => this.#cloud.lab.admin(server).request('GET', 'agents?alive=false')),
    );
    return views.flatMap(({ agents }) => agents.map(({ host }) => `the agent on ${host} counts as dead`));
  }

  /** Each status must be what the settings should lead to, and what the router's daemon shows. */
  async #untrue() {
    const cloud = this.#cloud;
    const connections = await cloud.api.list(siteConnection);
    const found = [];
    for (const { routerId, service, guest } of this.#tenants.sites) {
      const children = await cloud.children(routerId, await cloud.hostsOf(routerId));
      for (const { id, admin_state_up, psk, status, status_reason } of connections.filter(
        (each) => each.vpnservice_id === service.id,
      )) {
        const due = !admin_state_up
          ? 'DOWN admin_disabled'
          : psk === PSK
            ? 'ACTIVE null'
            : 'DOWN authentication_failed';
        const installed = children.some(({ name }) => name.startsWith(id));
        if (`${status} ${status_reason}` !== due || installed !== (status === 'ACTIVE')) {
          found.push(
            `status is untrue: ${id} of ${guest} is ${status} ${status_reason}, should be ${due}, and has ${installed ? 'an' : 'no'} SA`,
          );
        }
      }
      const strays = children.filter(({ name }) => !connections.some(({ id }) => name.startsWith(id)));
      found.push(...strays.map(({ name }) => `${guest} has the stray SA ${name}`));
    }
    return found;
  }

  async #gatewaysHeldTwice() {
    const addresses = [];
    for (const { machine } of this.#cloud.lab.hosts) {
      for (const name of machine.namespaces()) {
        addresses.push(
          ...((await run('ip', ['-br', 'address'], { namespace: machine.labNameOf(name) })).match(
            /198\.51\.100\.\d+/g,
          ) ?? []),
        );
      }
    }
    return addresses
      .filter((address, index) => addresses.indexOf(address) < index)
      .map((address) => `two hosts carry ${address}`);
  }

  /** A connection that is ACTIVE passes a ping; any other passes none, and the capture shows if it leaks. */
  async #carryWrongly() {
    const { slots, changingPeer } = this.#tenants;
    const probes = slots.map(async ({ site, possible: [row] }) => {
      if (!site || !row) return [];
      const passes = (await ping(site.guest, changingPeer.host, 2, 0.3)).received > 0;
      return passes === (row.admin_state_up && row.psk === PSK)
        ? []
        : `${row.id} is ${row.status}, and ${passes ? 'passes' : 'drops'} a ping`;
    });
    return (await Promise.all(probes)).flat();
  }
}
