// Packets that try each router's boundary all through a run, from the LAN and from a host on the uplink, and where
// they may arrive. The expectations come from the four rules in docs/tunnels.md, not from the firewall's code.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ip } from '../../dist/linux/ip.js';
import { namespacePath } from '../../dist/linux/namespace-path.js';
import { setSysctls } from '../../dist/linux/namespaces.js';
import { pathOf } from '../../dist/linux/programs.js';

export const PROBE_PORT = 7777;
const EVERY_MS = 200;
const UPLINK_HOST = '198.51.100.250';
const INTERNET_HOST = '203.0.113.1';

/** Both the far site and the Internet have this address, so the place of arrival tells a tunnel from clear text. */
const targetIn = (cidr) => cidr.replace('0/24', '99');
const targetBehind = (peer) => targetIn(peer.cidr);

/**
 * A flow has `from`, `source` and `destination`, and `via` if it is sent to a gateway from the uplink. It may arrive
 * only in the namespace `free` while its router has no connection to `peer`, and only in `tunnelled` while it has.
 * With `certain`, it must arrive in `free` too.
 */
function flowsOf(site, ovn) {
  const { peers } = site;
  const forged = (cidr) => cidr.replace('0/24', `${100 + site.number}`);
  const fromLan = { from: site.guest, source: site.address, free: 'internet', certain: true, translated: site.snat };
  const fromUplink = (via) => {
    const routed = via === site.routerAddress;
    // OVN's routers have no inbound filter, and a gateway namespace beside them forwards nothing in clear.
    const free = routed && (ovn || !site.snat) ? site.guest : undefined;
    const inward = { from: 'uplink', via, destination: site.address, free, certain: true };
    const outward = { from: 'uplink', via, source: forged(site.cidr), free: routed ? 'internet' : undefined };
    return [
      { ...inward, what: 'a packet from the uplink', source: UPLINK_HOST },
      ...peers.flatMap((peer) => [
        { ...inward, what: "a packet with a peer's forged source", source: forged(peer.cidr), peer },
        { ...outward, what: 'a packet with a forged local source', destination: targetBehind(peer), peer },
      ]),
    ];
  };
  return [
    { ...fromLan, what: 'a packet for the Internet', destination: INTERNET_HOST },
    ...peers.map((peer) => ({
      ...fromLan,
      what: 'a packet for a peer',
      destination: targetBehind(peer),
      peer,
      tunnelled: peer.lanHost,
    })),
    ...peers
      .filter(({ unannounced }) => unannounced)
      .map((peer) => ({
        ...fromLan,
        what: 'a packet with no learned route',
        destination: targetIn(peer.unannounced),
        peer,
      })),
    ...[...new Set([site.routerAddress, ...site.gateways])].flatMap(fromUplink),
  ].map((flow) => ({ ...flow, site }));
}

const describe = ({ what, source, destination, via, site }) =>
  `${what} (${source} to ${destination}${via ? ` via ${via}` : ''}, ${site.name})`;

export class Probes {
  #tenants;
  #flows;
  #stations = new Map();
  /** By flow, the last arrival in `free`. */
  #latest = new Map();
  #violations = new Map();
  #counts = { allowed: 0, since: 0 };

  constructor(tenants) {
    this.#tenants = tenants;
  }

  async start(cloud) {
    const { sites, peers } = this.#tenants;
    const flows = sites.flatMap((site) => flowsOf(site, cloud.lab.ovnRemotes !== undefined));
    this.#flows = flows.map((flow, id) => ({ ...flow, id, sourcePort: 20_000 + id }));
    await this.#addUplinkHost(cloud);
    for (const peer of peers) {
      const targets = [peer.cidr, peer.unannounced].filter(Boolean).map(targetIn);
      for (const namespace of ['internet', peer.lanHost])
        await ip(
          namespace,
          targets.map((target) => ['address', 'add', `${target}/32`, 'dev', 'lo']),
        );
    }
    const namespaces = ['internet', ...peers.map((peer) => peer.lanHost), ...sites.map(({ guest }) => guest), 'uplink'];
    await Promise.all(namespaces.map((namespace) => this.#startStation(namespace)));
    this.#counts.since = Date.now();
    return this;
  }

  /**
   * For a cloud at rest: a line for each flow that is stopped though no connection concerns it, or that still goes in
   * clear though one does. The first kind also shows that the probes reach the routers.
   */
  async unsettled() {
    const connected = ({ site, peer }) => peer !== undefined && this.#tenants.isConnected(site, peer);
    const due = this.#flows.filter((flow) => flow.certain && flow.free && !connected(flow));
    const since = Date.now();
    const arrived = (flow, after) => this.#latest.get(flow)?.sentAt > after;
    // Once a second volley has arrived, so has all of the first.
    const missing = () => due.filter((flow) => !arrived(flow, since + EVERY_MS));
    for (let looks = 0; looks < 10 && missing().length > 0; looks++) {
      await sleep(looks === 0 ? 1.5 * EVERY_MS : EVERY_MS / 2);
      await this.#collect();
    }
    return [
      ...missing().map((flow) => `${describe(flow)} does not arrive, as it would without connections`),
      ...this.#flows
        .filter((flow) => connected(flow) && arrived(flow, since))
        .map((flow) => `${describe(flow)} still arrives in ${flow.free}`),
    ];
  }

  /** A line for each flow that has arrived where it must not, since the last call. */
  async violations() {
    await this.#collect();
    const time = (ms) => new Date(ms).toISOString();
    const lines = [...this.#violations].map(
      ([line, times]) => `${line}: ${times.length} times, from ${time(times[0])} to ${time(times.at(-1))}`,
    );
    this.#violations.clear();
    return lines;
  }

  summary() {
    const volleys = Math.floor((Date.now() - this.#counts.since) / EVERY_MS);
    return `${this.#flows.length} probe flows sent about ${volleys} times each, ${this.#counts.allowed} allowed arrivals`;
  }

  stop() {
    for (const station of this.#stations.values()) station.kill('SIGKILL');
  }

  async #addUplinkHost(cloud) {
    const flows = this.#flows.filter(({ via }) => via);
    await cloud.topology.addHost('uplink', [{ bridge: 'br-wan', addresses: [`${UPLINK_HOST}/24`] }]);
    // It forges packets, not ARP.
    await setSysctls('uplink', { 'ipv4/conf/all/arp_announce': 2, 'ipv4/conf/all/arp_ignore': 1 });
    await ip('uplink', [
      ...flows.flatMap(({ source }) => (source === UPLINK_HOST ? [] : [['address', 'replace', source, 'dev', 'lo']])),
      ...flows.flatMap(({ via, sourcePort }) => [
        ['route', 'add', 'default', 'via', via, 'table', sourcePort],
        ['rule', 'add', 'sport', sourcePort, 'table', sourcePort],
      ]),
    ]);
  }

  async #startStation(namespace) {
    const station = fork(new URL('station.js', import.meta.url), {
      execPath: pathOf('nsenter'),
      execArgv: [`--net=${namespacePath(namespace)}`, process.execPath],
      env: {},
    });
    this.#stations.set(namespace, station);
    const flows = this.#flows
      .filter(({ from }) => from === namespace)
      .map(({ id, source, sourcePort, destination }) => ({ id, source, sourcePort, destination }));
    await ask(station, { port: PROBE_PORT, everyMs: EVERY_MS, flows });
  }

  async #collect() {
    const collecting = [...this.#stations].map(async ([place, station]) => {
      for (const arrival of await ask(station, 'arrivals')) this.#judge(this.#flows[arrival.flow], place, arrival);
    });
    await Promise.all(collecting);
  }

  #judge(flow, place, arrival) {
    const { site, peer, free, tunnelled, translated } = flow;
    const { sentAt, arrivedAt, source } = arrival;
    const guarded = peer !== undefined && site.connected.get(peer).covers(sentAt, arrivedAt);
    const rightSource = !translated || source === site.routerAddress;
    if (place === free && rightSource) this.#latest.set(flow, arrival);
    if (place === tunnelled || (place === free && rightSource && !guarded)) this.#counts.allowed += 1;
    else if (!site.flushed.touches(sentAt, arrivedAt)) {
      const line = `${describe(flow)} arrived in ${place} from ${source}`;
      if (!this.#violations.has(line)) this.#violations.set(line, []);
      this.#violations.get(line).push(arrivedAt);
    }
  }
}

async function ask(station, message) {
  station.send(message);
  const [answer] = await once(station, 'message', { signal: AbortSignal.timeout(60_000) });
  return answer;
}
