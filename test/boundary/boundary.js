// Takes a real router through generated configurations, and compares the fate of each packet with the model's.
import { HAS_ESP } from '../support/peer.js';
import { TRANSIT } from './addresses.js';
import { casesOf, packetsFor } from './cases.js';
import { acceptable, gatewayLink } from './model.js';
import { Prober } from './prober.js';
import { Stage } from './stage.js';

/** What a takeover in the middle of a check can do to a packet. It cannot let one out in clear, or in. */
const TOOK_ANOTHER_WAY = /: (tunnelled by c\d|dropped), but should be tunnelled/;
const ATTEMPTS = 3;

export class Boundary {
  counts = {
    routers: 0,
    configurations: 0,
    connections: 0,
    deadDaemons: 0,
    static: 0,
    bgp: 0,
    rejected: 0,
    withdrawn: 0,
    onSecond: 0,
    secondActive: 0,
    repeated: 0,
  };
  #wronglyLearned = [];

  /** `forged` is the number of packets with any source, for each configuration. */
  constructor({ provider, engine = 'strongswan', hosts, forged = 160, patienceMs }) {
    this.stage = new Stage({ provider, engine, hosts });
    this.prober = new Prober(this.stage, patienceMs);
    this.forged = forged;
  }

  async start() {
    await this.stage.start();
    await this.prober.start();
    return this;
  }

  /**
   * Stops at the first configuration that is wrong, and gives it with what was wrong. `from` skips so many routers,
   * and `routed` of a router's ten configurations have route-based tunnels. With `twins` the router gets a second
   * gateway, and keeps it.
   */
  async run({ seed, count, routed = 0, twins = false, from = 0, onRouter }) {
    if (twins && !this.stage.pair) await this.stage.addSecondGateway();
    const cases = casesOf(seed, count, { routed, twins });
    for (const [index, { router: shape, configurations }] of [...cases].entries()) {
      if (index < from) continue;
      const router = await this.stage.setRouter(shape);
      for (const [number, configuration] of [...configurations, { connections: [] }].entries()) {
        const failure = await this.#tryUndisturbed(router, configuration, `${seed} ${index} ${number}`).catch(
          (error) => [error.message],
        );
        if (failure.length > 0) return { seed, index, number, ...shape, ...configuration, wrong: failure };
      }
      this.counts.routers += 1;
      onRouter?.();
    }
    return undefined;
  }

  /** On a busy machine two gateways can miss each other for a moment. The model then has the wrong one as active. */
  async #tryUndisturbed(router, configuration, seed) {
    for (let attempt = 1; ; attempt++) {
      const wrong = await this.try(router, configuration, seed);
      const mayBeChance = this.stage.pair && wrong.length > 0 && wrong.every((line) => TOOK_ANOTHER_WAY.test(line));
      if (!mayBeChance || attempt === ATTEMPTS || !(await this.stage.pair.wasDisturbed())) return wrong;
      this.counts.repeated += 1;
      this.counts.configurations -= 1;
    }
  }

  /** `meddle` is called once the configuration has taken effect. Gives a line for each packet that fared wrongly. */
  async try(plain, { connections: wanted, killDaemon, active, meddle }, seed) {
    const { stage, prober, counts } = this;
    if (wanted.length === 0) prober.forgetKnocks();
    let router = await this.#settled(plain, await stage.setConnections(wanted), active);
    const { connections } = router;
    await meddle?.();
    if (router.twins?.active === 1) counts.secondActive += 1;
    const links = [
      ...new Set([...plain.interfaces.map(({ link }) => link), 'other']),
      ...(stage.provider === 'ovn' ? stage.gateways.map((index) => gatewayLink(index)) : []),
      ...connections.filter(({ childSas }) => childSas.length > 0).map(({ name }) => `tunnel ${name}`),
    ];
    const check = (now, name) => prober.check(now, packetsFor(now, links, name, this.forged));
    await check(router, seed);
    if (connections.some(({ bgp, state }) => bgp && state === 'up') && prober.wrong.length === 0) {
      router = await this.#settled(plain, await stage.withdraw(connections), active);
      const later = router.connections;
      const lost = ({ learned = [] }, index) => learned.filter((prefix) => !later[index].learned.includes(prefix));
      counts.withdrawn += connections.flatMap(lost).length;
      await check(router, `${seed} later`);
    }
    // This comes last, as the next daemon has other SAs.
    const enabled = router.connections.find(({ state }) => state !== 'disabled');
    if (killDaemon && enabled && prober.wrong.length === 0) {
      const daemon = HAS_ESP ? 'dead, with SAs' : 'dead';
      const troubled = enabled.gateway ?? 0;
      const twins = router.twins && { ...router.twins, troubled };
      await stage.withDeadDaemon(troubled, () => check({ ...router, daemon, twins }, seed));
      counts.deadDaemons += 1;
    }
    for (const { routed, bgp, learned, state, gateway } of connections) {
      if (gateway === 1) counts.onSecond += 1;
      if (routed) counts[bgp ? 'bgp' : 'static'] += 1;
      if (bgp && state === 'up') counts.rejected += bgp.announced.length - learned.length;
    }
    counts.configurations += Number(connections.length > 0);
    counts.connections += connections.length;
    return [...this.#wronglyLearned.splice(0), ...prober.wrong.splice(0)];
  }

  /** Waits for the routes, and with two gateways for the election. Gives the router as the model takes it. */
  async #settled(plain, made, wanted) {
    const { stage } = this;
    const heard = await stage.hearRoutes(plain, made);
    const connections = this.#withRoutes(plain, heard);
    const router = { ...plain, engine: stage.engine, kernelEsp: HAS_ESP, connections, daemon: 'running' };
    if (!stage.pair || made.length === 0) return router;
    const active = await stage.elect(heard, wanted);
    return { ...router, twins: { active, transit: TRANSIT.map(({ cidr }) => cidr) } };
  }

  /** The model says what each connection has learned. Only which prefixes it keeps at its limit is the gateway's choice. */
  #withRoutes(router, connections) {
    return connections.map(({ shown, ...connection }) => {
      if (!shown) return connection;
      const { name, bgp } = connection;
      const allowed = acceptable(router, connection, bgp.announced);
      const learned = shown.filter((prefix) => allowed.includes(prefix)).slice(0, bgp.maxPrefixes);
      for (const prefix of shown.filter((each) => !learned.includes(each)))
        this.#wronglyLearned.push(`${name} has learned ${prefix}, but should reject it`);
      return { ...connection, learned };
    });
  }

  async destroy() {
    this.prober.close();
    await this.stage.destroy();
  }
}
