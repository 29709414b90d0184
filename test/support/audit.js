// Holds OVN and the hosts against the API, with none of the product's own reasoning.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { namesIn, textOf } from '../../dist/lab/files.js';
import { childrenOf } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';

function differences(what, wanted, found) {
  const left = [...found];
  const missing = wanted.filter((each) => !left.includes(each) || !left.splice(left.indexOf(each), 1));
  return [...missing.map((each) => `${what} lacks ${each}`), ...left.map((each) => `${what} has a stray ${each}`)];
}

/** The charons that run in a namespace that the lab's agents could have made, whether or not a pid file knows them. */
async function allCharons({ peers }) {
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  const isCharon = (pid) => textOf(`/proc/${pid}/cmdline`).endsWith('/charon\0');
  const theirs = peers.length > 0 ? await childrenOf(process.pid) : [];
  return pids.filter((pid) => isCharon(pid) && !theirs.includes(Number(pid)));
}

/** Under `ovn`: a line for each thing that is missing or left over. None once the cloud has converged. */
export async function audit(cloud) {
  const list = async (path) => Object.values(await cloud.api.request('GET', path))[0];
  const paths = [
    'networks',
    'ports',
    'routers',
    'vpn/vpnservices',
    'vpn/ipsec-site-connections',
    'vpn/endpoint-groups',
  ];
  const [networks, ports, routers, services, connections, groups] = await Promise.all(paths.map(list));
  const served = [...new Set(services.filter(({ status }) => status !== 'ERROR').map((service) => service.router_id))];
  const connectionsOf = (id) =>
    connections.filter((each) => services.find((service) => service.id === each.vpnservice_id)?.router_id === id);
  const isEnabled = (each) =>
    each.admin_state_up && services.find(({ id }) => id === each.vpnservice_id).admin_state_up;
  const peersOf = ({ peer_cidrs, peer_ep_group_id }) =>
    groups.find(({ id }) => id === peer_ep_group_id)?.endpoints ?? peer_cidrs;
  const ofRouters = ports.filter((port) => /^network:router_/.test(port.device_owner));

  const faults = [
    ...differences(
      'the API',
      served.flatMap((id) => [`vpn-gw-${id}`, `vpn-ns-${id}`, `vpn-transit-network-${id}`]),
      [...ports, ...networks].map(({ name }) => name).filter((name) => name.startsWith('vpn-')),
    ),
    ...differences(
      'OVN',
      [
        ...[...networks, ...routers].map(({ id }) => `culvert-${id}`),
        ...ports.map(({ id }) => id),
        ...networks.filter((network) => network['provider:physical_network']).map(({ id }) => `provnet-${id}`),
        ...ofRouters.map(({ id }) => `lrp-${id}`),
        ...served.flatMap((id) => [...new Set(connectionsOf(id).flatMap(peersOf))]),
      ],
      [
        ...(
          await Promise.all(
            ['Logical_Switch', 'Logical_Router', 'Logical_Switch_Port', 'Logical_Router_Port'].map((table) =>
              cloud.northbound(table, 'name'),
            ),
          )
        ).flat(),
        ...(await cloud.northbound('Logical_Router_Static_Route', 'ip_prefix', 'nexthop')).flatMap(
          (row) => /^(.*),(169\.254\.0\.2|fd63:.*)$/.exec(row)?.[1] ?? [],
        ),
      ],
    ),
  ];

  const daemons = [];
  const placed = [];
  for (const host of cloud.lab.hosts) {
    const agent = await cloud.agentOn(host);
    const here = agent ? (await list(`agents/${agent.id}/vpn-routers`)).map(({ id }) => id) : [];
    const running = here.filter((id) => connectionsOf(id).length > 0);
    const plugged = ports.filter(({ name }) => running.some((id) => name.startsWith('vpn-') && name.endsWith(id)));
    const taps = plugged.map(({ id }) => `tap${id}`.slice(0, 14));
    const agentsOwn = (text) => (text.match(/^tap[\w-]+/gm) ?? []).filter((name) => !cloud.guestTaps.includes(name));
    const folders = join(host.machine.dir, 'state/routers');
    placed.push(...here);
    daemons.push(
      ...running
        .filter((id) => connectionsOf(id).some(isEnabled))
        .map((id) => `${cloud.daemonPid(host, id) ?? `one for ${id}`}`),
    );
    faults.push(
      ...differences(
        host.name,
        running.map((id) => `qvpn-${id}`),
        host.machine.namespaces(),
      ),
      ...differences(`${host.name}'s state`, running, namesIn(folders)),
      ...differences(`${host.name}'s switch`, taps, agentsOwn(await host.chassis.vsctl('list-ports', 'br-int'))),
      ...differences(
        `${host.name}'s links`,
        taps,
        agentsOwn(await run('ip', ['-br', 'link'], { namespace: host.name })),
      ),
      ...plugged
        .filter((port) => port['binding:host_id'] !== host.name)
        .map(({ name }) => `${name} is not bound to ${host.name}`),
    );
  }
  return [
    ...faults,
    ...differences('the placement', served, placed),
    ...differences('the list of daemons', daemons, await allCharons(cloud)),
  ];
}
