// Each kind of fault draws its target, and gives how to inject it and how to mend it.
import { signal } from '../../dist/linux/processes.js';

const killing = (kind, target, services) => ({
  kind,
  target,
  inject: () => Promise.all(services.map((service) => service.kill())),
  mend: () => Promise.all(services.map((service) => service.start())),
});

const anyHost = ({ cloud, random }) => random.pick(cloud.lab.hosts.slice(0, 2));

/** These must not cost a packet. */
export const CONTROL_FAULTS = [
  ({ cloud }) => killing('server killed', '1', [cloud.lab.servers[0].service]),
  ({ cloud }) => killing('server killed', '2', [cloud.lab.servers[1].service]),
  ({ cloud }) => killing('RabbitMQ killed', '', [cloud.lab.rabbit]),
  ({ cloud }) => killing('MariaDB killed', '', [cloud.lab.mariadb]),
];

export const DATA_FAULTS = [
  ...[0, 1].map((index) => ({ cloud }) => {
    const { name, agent } = cloud.lab.hosts[index];
    // It is ready only once a server has answered, which other faults may put off.
    return { ...killing('agent killed', name, [agent]), mend: () => agent.launch() };
  }),
  ({ cloud, random }) => {
    const { name, chassis } = random.pick(cloud.lab.hosts);
    return { ...killing('ovn-controller killed', name, [chassis.controller]), mend: () => chassis.controller.launch() };
  },
  ({ cloud }) => killing('northd killed', '', [cloud.lab.ovn.northd]),
  ...[0, 1].map(() => ({ cloud, random, sites }) => {
    const { routerId, guest } = random.pick(sites);
    const pids = () => cloud.lab.hosts.flatMap((host) => cloud.daemonPid(host, routerId) ?? []);
    return { kind: 'charon killed', target: guest, inject: () => pids().map((pid) => signal(pid, 'SIGKILL')) };
  }),
  (world) => {
    const { name, machine } = anyHost(world);
    return {
      kind: 'host cut off',
      target: name,
      inject: () => machine.setConnected(false),
      mend: () => machine.setConnected(true),
    };
  },
  ({ cloud }) => ({
    kind: 'Internet cut',
    target: '',
    inject: () => cloud.setLink(false),
    mend: () => cloud.setLink(true),
  }),
];
