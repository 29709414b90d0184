/** The `l3` provider: a router's tunnels run in the router's own namespace. */
import type { DesiredRouter } from '../../contract/desired.js';
import { listLinks } from '../../linux/ip.js';
import { setForwarding } from '../../linux/namespaces.js';
import { canonicalCidr } from '../../model/addresses.js';
import type { Bridges } from '../router/bridges.js';
import { buildRouter, removeRouter } from '../router/namespace.js';
import type { Built, Host, RouterHome, Site } from './host.js';

export function l3Host(bridges: Bridges): Host {
  return { provider: 'l3', bridgeMappings: bridges.mappings, home: (routerId) => new L3Home(routerId, bridges) };
}

class L3Home implements RouterHome {
  readonly namespace: string;
  readonly #bridges: Bridges;
  #last: { readonly routing: string; readonly built: Built } | undefined;

  constructor(routerId: string, bridges: Bridges) {
    this.namespace = `qrouter-${routerId}`;
    this.#bridges = bridges;
  }

  async build(router: DesiredRouter, verify: boolean): Promise<Built> {
    const routing = JSON.stringify(router.routing);
    if (!verify && this.#last?.routing === routing) return this.#last.built;
    this.#last = undefined;
    const problems = await buildRouter(this.namespace, router.routing, this.#bridges);
    const built = { problems, site: await observe(this.namespace) };
    if (problems.length === 0) this.#last = { routing, built };
    return built;
  }

  setForwarding(on: boolean): Promise<void> {
    return setForwarding(this.namespace, on);
  }

  remove(): Promise<void> {
    this.#last = undefined;
    return removeRouter(this.namespace, this.#bridges);
  }
}

/** Reads the site from the namespace itself, by the interface names that Neutron's routers have too. */
async function observe(namespace: string): Promise<Site> {
  const links = await listLinks(namespace);
  const inside = links.filter((link) => link.name.startsWith('qr-'));
  const outside = links.filter((link) => link.name.startsWith('qg-') && link.up);
  return {
    namespace,
    inside: inside.map((link) => link.name),
    attached: inside.flatMap((link) => link.addresses.map(canonicalCidr)),
    outside: outside.flatMap((link) => link.addresses.map((address) => address.replace(/\/.*/, ''))),
  };
}
