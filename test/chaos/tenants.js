// The sites of a chaos run. Each has a standing tunnel that carries traffic, and others that come, change and go.
import { setTimeout as sleep } from 'node:timers/promises';
import { Refused } from '../../dist/contract/api-client.js';
import { createRouter, prepareConnection } from '../../dist/lab/tenancy.js';
import { siteConnection, vpnService } from '../../dist/model/vpn.js';
import { PSK } from '../support/world.js';

const DPD = { interval: 1, timeout: 3 };
/** The far ends' own DPD, so that they too forget the SAs of a gateway that has gone. */
const FAR_SIDE = { extra: 'dpd_delay = 5' };

/** What a write whose answer never came may have left: the old value or the new. Null stands for no row. */
class Slot {
  possible = [null];
  id;

  constructor(name, resource, attributes, changes) {
    Object.assign(this, { name, resource, attributes, changes });
  }
}

export class Tenants {
  sites;
  slots = [];
  #cloud;
  #random;
  #counts = { acknowledged: 0, unanswered: 0 };
  #surprises = [];

  constructor(cloud, random) {
    this.#cloud = cloud;
    this.#random = random;
  }

  async build(count) {
    const cloud = this.#cloud;
    const { api } = cloud;
    [this.standingPeer, this.changingPeer] = [await cloud.addPeer(2), await cloud.addPeer(3)];
    const peer = this.changingPeer;
    this.sites = await cloud.addFleet(count, cloud.lab.hosts[2], this.standingPeer, {
      connection: { dpd: DPD },
      farSide: FAR_SIDE,
    });
    await peer.configure(
      ...this.sites.map(({ gateway, cidr }) =>
        cloud.farSide(peer, { gateway, children: [[peer.cidr, cidr]], ...FAR_SIDE }),
      ),
    );
    for (const site of this.sites) {
      const wish = {
        peerAddress: peer.address,
        peerCidrs: [peer.cidr],
        psk: PSK,
        connection: { dpd: DPD, mtu: 1500, admin_state_up: true },
      };
      const changes = { admin_state_up: [true, false], psk: [PSK, 'wrong'], mtu: [1400, 1450] };
      this.slots.push(
        Object.assign(new Slot(`of ${site.guest}`, siteConnection, await prepareConnection(api, site, wish), changes), {
          site,
        }),
      );
    }
    // The first and last service of a router, which makes and removes a gateway.
    const router_id = await createRouter(api, cloud.wan.id, []);
    this.slots.push(
      new Slot('lone service', vpnService, { router_id, admin_state_up: true }, { admin_state_up: [true, false] }),
    );
    return this;
  }

  /** Writes through either server until it is stopped. */
  change() {
    let going = true;
    const writers = this.slots.map(async (slot) => {
      while (going) {
        await this.#write(slot, this.#cloud.lab.admin(this.#random.between(0, 1)));
        await sleep(this.#random.between(100, 1200));
      }
    });
    return {
      async stop() {
        going = false;
        await Promise.all(writers);
      },
    };
  }

  /** A line for each acknowledged write that is lost, and for each answer that no fault excuses. */
  async lostWrites(api) {
    for (const slot of this.slots) await this.#look(slot, api);
    return this.#surprises.splice(0);
  }

  summary() {
    return `${this.#counts.acknowledged} writes acknowledged, ${this.#counts.unanswered} not`;
  }

  async #look(slot, api) {
    const rows = await api.list(slot.resource, new URLSearchParams({ name: slot.name }));
    const [row = null] = rows;
    const fits = (wanted) =>
      wanted && row ? Object.keys(slot.changes).every((field) => row[field] === wanted[field]) : wanted === row;
    if (rows.length > 1 || !slot.possible.some(fits)) {
      this.#surprises.push(
        `an acknowledged write is lost: "${slot.name}" is ${JSON.stringify(rows)}, not one of ${JSON.stringify(slot.possible)}`,
      );
    }
    slot.possible = [row];
    slot.id = row?.id;
  }

  async #write(slot, api) {
    try {
      if (slot.possible.length > 1) await this.#look(slot, api);
    } catch {
      return;
    }
    const [before] = slot.possible;
    const field = this.#random.pick(Object.keys(slot.changes));
    const change = { [field]: this.#random.pick(slot.changes[field]) };
    const [after, send] = !before
      ? [
          slot.attributes,
          async () => (slot.id = (await api.create(slot.resource, { ...slot.attributes, name: slot.name })).id),
        ]
      : this.#random.between(0, 3) === 0
        ? [null, () => api.remove(slot.resource, slot.id)]
        : [{ ...before, ...change }, () => api.update(slot.resource, slot.id, change)];
    try {
      await send();
      slot.possible = [after];
      this.#counts.acknowledged += 1;
    } catch (error) {
      const excused =
        !(error instanceof Refused) || ['ServiceUnavailable', 'RouterReschedulingFailed'].includes(error.type);
      if (!excused) this.#surprises.push(`an acknowledged write is lost, or the server failed: ${error.message}`);
      slot.possible = [before, after];
      this.#counts.unanswered += 1;
    }
  }
}
