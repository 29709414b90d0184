// Takes a real router through generated configurations, and compares the fate of each packet with the model's.
import { HAS_ESP } from '../support/peer.js';
import { casesOf, packetsFor } from './cases.js';
import { Prober } from './prober.js';
import { Stage } from './stage.js';

export class Boundary {
  counts = { routers: 0, configurations: 0, connections: 0, deadDaemons: 0 };

  /** `forged` is the number of packets with any source, for each configuration. */
  constructor({ provider, engine = 'strongswan', forged = 160, patienceMs }) {
    this.stage = new Stage({ provider, engine });
    this.prober = new Prober(this.stage, patienceMs);
    this.forged = forged;
  }

  async start() {
    await this.stage.start();
    await this.prober.start();
    return this;
  }

  /** Stops at the first configuration that is wrong, and gives it with what was wrong. `from` skips so many routers. */
  async run({ seed, count, from = 0, onRouter }) {
    for (const [index, { router: shape, configurations }] of [
      ...casesOf(seed, count, this.stage.engine === 'strongswan'),
    ].entries()) {
      if (index < from) continue;
      const router = await this.stage.setRouter(shape);
      for (const [number, configuration] of [...configurations, { connections: [] }].entries()) {
        const failure = await this.try(router, configuration, `${seed} ${index} ${number}`).catch((error) => [
          error.message,
        ]);
        if (failure.length > 0) return { seed, index, number, ...shape, ...configuration, wrong: failure };
      }
      this.counts.routers += 1;
      onRouter?.();
    }
    return undefined;
  }

  /** `meddle` is called once the configuration has taken effect. Gives a line for each packet that fared wrongly. */
  async try(plain, { connections: wanted, killDaemon, meddle }, seed) {
    const { stage, prober, counts } = this;
    const connections = await stage.setConnections(wanted);
    await meddle?.();
    const router = { ...plain, connections, daemon: 'running' };
    const links = [
      ...new Set([...plain.interfaces.map(({ link }) => link), 'other']),
      ...(stage.provider === 'ovn' ? ['vpn gateway'] : []),
      ...connections.filter(({ childSas }) => childSas.length > 0).map(({ name }) => `tunnel ${name}`),
    ];
    const packets = packetsFor(router, links, seed, this.forged);
    await prober.check(router, packets);
    if (killDaemon && connections.some(({ state }) => state !== 'disabled')) {
      const daemon = HAS_ESP ? 'dead, with SAs' : 'dead';
      await stage.withDeadDaemon(() => prober.check({ ...router, daemon }, packets));
      counts.deadDaemons += 1;
    }
    counts.configurations += Number(connections.length > 0);
    counts.connections += connections.length;
    return prober.wrong.splice(0);
  }

  async destroy() {
    this.prober.close();
    await this.stage.destroy();
  }
}
