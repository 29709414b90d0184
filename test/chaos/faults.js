// The faults of a chaos run. Each is { kind, target, weight, inject, mend }. `inject` gives false if it found nothing
// to hit. A fault without `mend` is the cloud's to repair, and `remains` may say that it has not been.
import { isAlive, signal } from '../../dist/linux/processes.js';
import { run, succeeds } from '../../dist/linux/run.js';
import { setPartitioned } from '../support/control-nodes.js';
import { daemons } from '../support/daemons.js';
import { namespacesOf } from './namespaces.js';

/** How often a fault is drawn. Those that cost many seconds of CPU or of waiting are drawn less. */
const [OFTEN, SOMETIMES, SELDOM] = [1, 0.4, 0.1];

function killed(name, target, service, weight, restart = 'launch') {
  return {
    kind: `${name} killed`,
    target,
    // Two faults of one part would mend each other.
    part: service,
    weight,
    inject: () => service.kill(),
    mend: () => service[restart](),
  };
}

function hung(name, target, part, weight, findPids) {
  let pids = [];
  return {
    kind: `${name} hung`,
    target,
    part,
    weight,
    inject(random) {
      pids = findPids(random);
      for (const pid of pids) signal(pid, 'SIGSTOP');
      return pids.length > 0;
    },
    mend() {
      for (const pid of pids) signal(pid, 'SIGCONT');
    },
    remains: async () => pids.map(isAlive).includes(true),
  };
}

function hungForAWhile(...args) {
  return { ...hung(...args), remains: undefined };
}

function hungForGood(...args) {
  const fault = hung(...args);
  return { ...fault, kind: `${fault.kind} for good`, mend: undefined, periodic: true };
}

function cut(kind, target, part, weight, setUp) {
  return { kind, target, part, weight, inject: () => setUp(false), mend: () => setUp(true) };
}

/** These must not cost a packet. Without BFD, the far ends keep their routes while BIRD restarts. */
export function controlFaults(cloud, sites) {
  const { servers, rabbit, mariadb, replicated } = cloud.lab;
  return [
    ...sites.filter(({ bgp, bfd }) => bgp && !bfd).map((site) => faultsOf({ cloud, site }, 'bird', SOMETIMES).killed),
    ...servers.flatMap(({ service }, index) => [
      killed('server', `${index + 1}`, service, OFTEN),
      hungForAWhile('server', `${index + 1}`, service, OFTEN, () => [service.pid]),
    ]),
    ...(replicated ? replicated.nodes.flatMap((node) => nodeFaults(replicated, node)) : singleFaults(rabbit, mariadb)),
  ];
}

function singleFaults(rabbit, mariadb) {
  return [
    killed('RabbitMQ', '', rabbit, 2 * SELDOM, 'start'),
    killed('MariaDB', '', mariadb, SOMETIMES, 'start'),
    hungForAWhile('RabbitMQ', '', rabbit, SOMETIMES, () => [rabbit.pid]),
    hungForAWhile('MariaDB', '', mariadb, SOMETIMES, () => [mariadb.pid]),
  ];
}

/** The longest outlasts the timers after which Galera and RabbitMQ go on without the node. */
const NODE_FAULT_MS = [200, 1000, 4000, 10_000];

/** A fault whose part is the node itself goes with no other of that node. */
function nodeFaults(plane, node) {
  const { name, machine, galera, rabbit, ovn } = node;
  const members = Object.entries({
    'Galera node': galera,
    'RabbitMQ node': rabbit,
    ...(ovn && { 'northbound member': ovn.northbound, 'southbound member': ovn.southbound }),
  });
  const faults = [
    cut('control node crashed', name, node, SOMETIMES, (up) => (up ? plane.boot(node) : plane.crash(node))),
    cut('control node cut off', name, node, SOMETIMES, (up) => machine.setConnected(up)),
    cut('control node cut off from its peers', name, node, SOMETIMES, (up) => setPartitioned(plane, node, !up)),
    ...members.flatMap(([kind, service]) => [
      killed(kind, name, service, SOMETIMES, 'start'),
      hungForAWhile(kind, name, service, SOMETIMES, () => [service.pid]),
    ]),
    ...(ovn ? [killed('northd', name, ovn.northd, SOMETIMES)] : []),
  ];
  return faults.map((fault) => ({ ...fault, node, lengths: NODE_FAULT_MS }));
}

/** Those with `periodic` wait for the agents' periodic check. */
export function dataFaults(cloud, sites, disks) {
  const { hosts, ovn, ovnRemotes } = cloud.lab;
  const ofOvn = () => [
    ...(ovn ? [killed('northd', '', ovn.northd, OFTEN)] : []),
    ...hosts.map(({ name, chassis }) => killed('ovn-controller', name, chassis.controller, SOMETIMES)),
  ];
  return [
    cut('Internet cut', '', 'Internet', SOMETIMES, (up) => cloud.setLink(up)),
    ...[...disks].flatMap(([host, disk]) => hostFaults(host, disk)),
    ...sites.flatMap((site) => [...daemonFaults({ cloud, site }), ...namespaceFaults({ cloud, site })]),
    ...(ovnRemotes ? ofOvn() : []),
  ];
}

/** Those of `dataFaults` that spare every other host, and a power cut. Under OVN. */
export function faultsOfHost(cloud, sites, host, disk) {
  const { lab } = cloud;
  const ofHost = [
    cut('host crashed', host.name, host, 2 * OFTEN, (up) => (up ? lab.boot(host) : lab.crash(host))),
    killed('ovn-controller', host.name, host.chassis.controller, SOMETIMES),
    ...hostFaults(host, disk),
  ];
  return [
    killed('northd', '', lab.ovn.northd, OFTEN),
    ...ofHost.map((fault) => ({ ...fault, node: host })),
    ...sites.flatMap((site) => [...daemonFaults({ cloud, site, host }), ...namespaceFaults({ cloud, site, host })]),
  ];
}

/** Without `host`, a site's faults hit every host. */
const isOn = (host) => (each) => host === undefined || each.host === host;

function hostFaults({ name, agent, machine, chassis }, disk) {
  const onDisk = { target: name, part: disk, weight: OFTEN };
  const setUplink = (up) => run('ip', ['link', 'set', machine.cable(1), up ? 'up' : 'down']);
  return [
    killed('agent', name, agent, OFTEN),
    hungForAWhile('agent', name, agent, OFTEN, () => [agent.pid]),
    cut('host cut off', name, machine, SOMETIMES, (up) => machine.setConnected(up)),
    ...(chassis ? [] : [cut('uplink carrier lost', name, machine, SOMETIMES, setUplink)]),
    { ...onDisk, kind: 'disk full', inject: () => disk.fill(), mend: () => disk.free() },
    { ...onDisk, kind: 'disk read-only', inject: () => disk.makeReadOnly(), mend: () => disk.makeWritable() },
  ];
}

/** `choose` picks among the site's daemons of that name. */
function faultsOf({ cloud, site, host }, name, weight, choose = (all) => all) {
  const part = `${name} of ${site.name}`;
  const findPids = (random) =>
    choose(
      daemons(cloud, name)
        .filter(({ routerId }) => routerId === site.routerId)
        .filter(isOn(host)),
      random,
    ).flatMap(({ pid, children }) => [pid, ...children]);
  const kill = (random) => findPids(random).map((pid) => signal(pid, 'SIGKILL')).length > 0;
  return {
    killed: { kind: `${name} killed`, target: site.name, part, weight, inject: kill },
    hung: hungForAWhile(name, site.name, part, weight, findPids),
    hungForGood: hungForGood(name, site.name, part, SELDOM / 4, findPids),
  };
}

function daemonFaults(place) {
  const { site } = place;
  const all = (...args) => Object.values(faultsOf(place, ...args));
  // The primary's, the backup's, or both.
  const some = (found, random) => random.shuffled(found).slice(0, random.pick([1, 1, 1, 2]));
  return [
    ...all('charon', SOMETIMES),
    ...(site.ha ? all('keepalived', OFTEN, some) : []),
    ...(site.gateways.length > 1 ? all('keepalived', SOMETIMES) : []),
    ...(site.bgp ? all('bird', SOMETIMES) : []),
  ];
}

/** What an operator or a careless script might do in the router's namespace. */
function namespaceFaults({ cloud, site, host }) {
  const inside = (kind, weight, program, args, before) => ({
    kind,
    target: site.name,
    part: `${kind} of ${site.name}`,
    weight,
    periodic: true,
    async inject() {
      before?.();
      const places = namespacesOf(cloud, site.routerId).filter(isOn(host));
      const done = await Promise.all(places.map(({ namespace }) => succeeds(program, args, { namespace })));
      return done.includes(true);
    },
  });
  const flush = (routes) => ['-c', `[ -n "$(ip route show ${routes})" ] && ip route flush ${routes}`];
  return [
    inside('table 220 flushed', SOMETIMES, 'sh', flush('table 220')),
    inside('rule 220 deleted', SOMETIMES, 'ip', ['rule', 'delete', 'table', '220']),
    inside('ipsec0 down', SOMETIMES, 'ip', ['link', 'set', 'ipsec0', 'down']),
    inside('static routes deleted', SOMETIMES, 'sh', flush('table main scope global')),
    ...(site.bgp
      ? [
          inside('learned routes flushed', SOMETIMES, 'sh', flush('table all protocol bird')),
          inside('rule 210 deleted', SOMETIMES, 'ip', ['rule', 'delete', 'priority', '210']),
        ]
      : []),
    // The site's boundary is not judged again until the round's end, so this is drawn less.
    inside('firewall flushed', 2 * SELDOM, 'nft', ['flush', 'ruleset'], () => site.flushed.open()),
  ];
}
