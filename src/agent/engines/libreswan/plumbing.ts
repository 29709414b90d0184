/** What the kernel needs beside the daemon's policies. It all goes when the daemon's process is ended. */
import { type IpCommand, ip, listLinks } from '../../../linux/ip.js';
import { run, succeeds } from '../../../linux/run.js';
import { versionOf } from '../../../model/addresses.js';
import type { Site } from '../../hosts/host.js';
import { bareAddress } from '../../router/links.js';
import type { Tunnel } from '../engine.js';
import { shadowsAttached } from '../planning.js';
import { ROUTING_TABLE } from '../process.js';

/** After the main table. */
const RULE_PRIORITY = '40000';

export class Plumbing {
  #site: Site | undefined;
  #routes = new Set<string>();
  #bypasses = new Set<string>();

  async converge(site: Site, tunnels: readonly Tunnel[]): Promise<void> {
    const fresh = site !== this.#site;
    // An earlier agent may have left some, and one that is stale would swallow a tunnel's traffic.
    if (!this.#site) this.#bypasses = await listBypasses(site.namespace);
    const routes = new Set(tunnels.flatMap(({ connection }) => connection.peer_cidrs));
    const bypasses = new Set(shadowsAttached(tunnels, site.attached) ? bypassesOf(site.attached) : []);
    const newRoutes = [...routes].filter((cidr) => fresh || !this.#routes.has(cidr));
    const { namespace } = site;
    const commands: IpCommand[] = [...bypasses]
      .filter((selector) => fresh || !this.#bypasses.has(selector))
      .map((selector) => ['xfrm', 'policy', 'update', ...selector.split(' '), 'priority', 1]);

    // A packet meets a policy only after it has found some route, and a family may have no default route.
    if (newRoutes.length > 0) {
      const links = await listLinks(namespace);
      const uplink = links.find(({ addresses }) => addresses.some((each) => site.outside.includes(bareAddress(each))));
      if (uplink)
        commands.push(
          ...newRoutes.map((cidr) => ['route', 'replace', cidr, 'dev', uplink.name, 'table', ROUTING_TABLE]),
        );
    }
    const families = (cidrs: Iterable<string>): Set<number> => new Set([...cidrs].map(versionOf));
    for (const family of families(newRoutes)) {
      if (!fresh && families(this.#routes).has(family)) continue;
      // It fails if the rule is there.
      await succeeds('ip', [`-${family}`, 'rule', 'add', 'priority', RULE_PRIORITY, 'table', `${ROUTING_TABLE}`], {
        namespace,
      });
    }
    await ip(namespace, commands);

    const removals = [
      ...[...this.#routes]
        .filter((cidr) => !routes.has(cidr))
        .map((cidr) => `route delete ${cidr} table ${ROUTING_TABLE}\n`),
      ...[...this.#bypasses].filter((each) => !bypasses.has(each)).map((each) => `xfrm policy delete ${each}\n`),
    ];
    if (removals.length > 0) await succeeds('ip', ['-force', '-batch', '-'], { namespace, input: removals.join('') });
    [this.#site, this.#routes, this.#bypasses] = [site, routes, bypasses];
  }
}

/** The selectors of the policies that let attached subnets reach each other in clear. */
function bypassesOf(attached: readonly string[]): string[] {
  return attached.flatMap((from) =>
    attached
      .filter((to) => versionOf(to) === versionOf(from))
      .flatMap((to) => ['in', 'fwd', 'out'].map((direction) => `src ${from} dst ${to} dir ${direction}`)),
  );
}

async function listBypasses(namespace: string): Promise<Set<string>> {
  const policies = await run('ip', ['-oneline', 'xfrm', 'policy', 'list', 'priority', '1'], { namespace });
  const found = policies.matchAll(/^(src \S+ dst \S+) *\\\s*(dir \w+) priority 1 /gm);
  return new Set([...found].map(([, selector, direction]) => `${selector} ${direction}`));
}
