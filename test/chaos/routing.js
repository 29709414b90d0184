// What BGP must have come to once the faults have passed: sessions and routes at both ends, and nothing left over.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TABLES } from '../../dist/agent/ike/routing-plan.js';
import { FIRST_GROUP_TAG } from '../../dist/agent/routing/twin/egress.js';
import { GatewayFiles } from '../../dist/agent/stage/gateway-files.js';
import { run } from '../../dist/linux/run.js';
import { routesOf } from '../engine/routed.js';
import { differences } from '../support/audit.js';
import { namespacesOf } from './namespaces.js';

/** An ACTIVE connection has its session and exactly its routes at both ends, and no other has a session. */
export async function wrongSessions(cloud, connections) {
  const checks = connections
    .filter(({ peer }) => peer.bgp)
    .map(async ({ id, site, peer, status }) => {
      if ((await peer.hasSession()) !== (status === 'ACTIVE'))
        return `${id} of ${site.name} is ${status}, which does not fit its peer's session`;
      if (status !== 'ACTIVE') return [];
      const { learned, rejected, advertised } = await routesOf(cloud, { id });
      return [
        ...differences(`what ${site.name} has learned`, [peer.cidr], learned),
        ...differences(`what ${site.name} has rejected`, peer.rejected, rejected),
        ...differences(`what ${site.name} advertises`, [site.cidr], advertised),
        ...differences(`what ${site.name}'s peer has learned`, [site.cidr], await peer.learned()),
      ];
    });
  return (await Promise.all(checks)).flat();
}

/**
 * Only the host that runs an enabled BGP connection has BIRD's folder, rules and tables. One of two gateways also has a
 * route for what the other can carry. `hosts` are as `readApi` gives them.
 */
export async function wrongRouting(cloud, sites, connections, hosts) {
  const checks = sites.flatMap((site) =>
    namespacesOf(cloud, site.routerId).map(async ({ host, namespace }) => {
      const { primaryOf, indexOf } = hosts.find((each) => each.host === host);
      const enabled = connections.filter(
        (each) => primaryOf.includes(site.routerId) && each.site === site && each.admin_state_up,
      );
      const isOwn = ({ gateway_index }) => gateway_index === indexOf(site.routerId);
      const due = enabled.filter((each) => isOwn(each) && each.peer.bgp);
      const tablesOf = (each) => (due.includes(each) ? ['225', 'device'] : isOwn(each) ? [] : ['twin']);
      const wanted = [
        ...(due.length > 0 ? ['folder', 'rule 212', 'rule 213', 'culvert_devices'] : []),
        ...due.map(() => 'rule 210'),
        ...enabled
          .filter(({ status }) => status === 'ACTIVE')
          .flatMap((each) => tablesOf(each).map((table) => `${each.peer.cidr} in table ${table}`)),
      ];
      return differences(`the routing of ${site.name} on ${host.name}`, wanted, [
        ...(hasBirdFolder(cloud, host, site.routerId) ? ['folder'] : []),
        ...(await routingIn(namespace)),
      ]);
    }),
  );
  return (await Promise.all(checks)).flat();
}

/** A BIRD that started while the disk refused writes has its folder on /run. */
function hasBirdFolder(cloud, host, routerId) {
  const { folder, spare } = new GatewayFiles(dirname(cloud.routerFile(host, routerId)), routerId);
  return [folder, spare].some((each) => existsSync(join(each, 'bgp')));
}

async function routingIn(namespace) {
  const text = await run('sh', ['-c', 'ip -4 route show table all; ip rule; nft list tables'], { namespace });
  return [
    ...[...text.matchAll(/^(21[023]):/gm)].map(([, priority]) => `rule ${priority}`),
    ...[...text.matchAll(/^(\S+) .*table (225|\d{5})\b/gm)]
      .filter(([, , table]) => table < TABLES.twin + FIRST_GROUP_TAG)
      .map(
        ([, prefix, table]) =>
          `${prefix} in table ${table === '225' ? table : table > TABLES.twin ? 'twin' : 'device'}`,
      ),
    ...(text.match(/culvert_devices/) ?? []),
  ];
}
