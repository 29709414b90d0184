// What the tests of route-based tunnels share.
import { ping } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { start } from '../support/culvert.js';
import { PSK } from '../support/world.js';
import { until } from './rig.js';

export const LAN = { 4: '10.1.0.0/24', 6: 'fd00:1::/64' };
export const LAN_HOST = { 4: '10.1.0.10', 6: 'fd00:1::10' };

/** Configures the edge's tunnel, and makes our connection to it. `fields` are the connection's, and `desired` as for `connect`. */
export async function routeTo(rig, edge, { family = 4, fields, far, ...desired } = {}) {
  const { theirs, length } = edge.inside(family);
  await edge.route({ gateway: rig.world.gateway, psk: PSK, family, inside: `${theirs}/${length}`, ...far });
  const subnetIds = [rig.world.subnets[family === 4 ? 'a' : 'a6']];
  const connection = { tunnel_type: 'route', ...fields };
  return rig.connect(edge, { subnetIds, peerCidrs: [edge.site.cidrs[family]], ...desired, connection });
}

/** The same with BGP. `speak` is for the edge's side of the session. */
export async function peerWith(rig, edge, { family = 4, fields, speak, ...desired } = {}) {
  await edge.site.followEdges(family);
  await edge.speak({ family, ...speak });
  return routeTo(rig, edge, { family, ...desired, fields: { ...edge.bgpFields(family), ...fields } });
}

export async function routesOf(rig, { id }) {
  const { routes } = await rig.api.request('GET', `${siteConnection.path}/${id}/routes`);
  for (const list of [routes.learned, routes.rejected, routes.advertised]) list.sort();
  return routes;
}

/** The gateway's namespace, by the name that this process can enter it under. */
export function gatewayOf({ namespace, host }) {
  return host?.machine.labNameOf(namespace) ?? namespace;
}

/** Waits until the gateway, and the site's host, each have a route by exactly that many tunnels. */
export async function converged(rig, site, paths, family = 4) {
  const count = async (namespace, ...route) =>
    (await run('ip', [`-${family}`, 'route', 'show', 'table', 'all', ...route], { namespace }))
      .split(/\n(?=\S)/)
      .filter((line) => !/table \d{5}/.test(line))
      .join()
      .match(/via /g)?.length ?? 0;
  const both = () =>
    Promise.all([count(gatewayOf(rig), site.cidrs[family], 'proto', '12'), count(site.namespace, LAN[family])]);
  await until(`${paths} paths at both ends`, both, (counts) => counts.every((each) => each === paths));
}

const FLOWS = 200;

/** Sends one datagram of each of many flows from the LAN to the site. Gives the edges that carry a part of them. */
export async function edgesCarrying(site, to = site.host) {
  const counters = () => Promise.all(site.edges.map((edge) => edge.received()));
  const before = await counters();
  const script = `const socket = dgram.createSocket('${to.includes(':') ? 'udp6' : 'udp4'}');
    const next = (n) => n < ${FLOWS} ? socket.send('x', 30000 + n, '${to}', () => setTimeout(next, 1, n + 1)) : socket.close();
    next(0);`;
  await start('ip', ['netns', 'exec', 'host-a', process.execPath, '-e', script]).done;
  // These queue up behind the flows.
  await ping('host-a', to, 2, 1);
  const counts = (await counters()).map((now, index) => now - before[index]);
  // BGP and BFD send some packets too.
  return site.edges.filter((_, index) => counts[index] > FLOWS / 5).map(({ number }) => number);
}
