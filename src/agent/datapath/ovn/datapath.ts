/** The `ovn` provider: a router's tunnels run in `qvpn-<router>`, which OVN joins to the router and to the outside. */

import type { GatewaySpec } from '../../../contract/gateway-spec.js';
import type { PortSpec, RoutingSpec } from '../../../contract/routing-spec.js';
import { deleteLinks, type IpCommand, ip, type Link, listLinks, listStaticRoutes } from '../../../linux/ip.js';
import { disableChecksumOffload, namespaceExists } from '../../../linux/namespaces.js';
import { succeeds } from '../../../linux/run.js';
import { canonicalCidr, hostCidr } from '../../../model/addresses.js';
import { Batcher } from '../../../runtime/batcher.js';
import type { Log } from '../../../runtime/log.js';
import type { OvsdbEndpoint } from '../../../wire/ovsdb/client.js';
import type { EspBackend } from '../../ike/engine.js';
import type { Built, Datapath, GatewayContext, GatewayDatapath, NamespaceLayout } from '../datapath.js';
import {
  addressing,
  bareAddress,
  creation,
  linkName,
  type Plug,
  plugOf,
  prepareNamespace,
  removeNamespace,
  settings,
  tuneNamespace,
} from '../links.js';
import { routeCommands, routeTable } from '../routes.js';
import { Registration } from './registration.js';
import { LocalSwitch, type SwitchPort } from './switch.js';

const interfaceOf = (port: PortSpec): string => linkName(port.role === 'gateway' ? 'vg' : 'vr', port.id);
const isPlug = (link: Link): boolean => /^v[gr]/.test(link.name);

export function ovnHost(local: OvsdbEndpoint, southbound: OvsdbEndpoint, esp: EspBackend, log: Log): Datapath {
  const localSwitch = new LocalSwitch(local, log);
  // Routers that arrive together then reach the switch together, and OVN works their flows out once.
  const founding = new Batcher<IpCommand>(
    (commands) => ip(undefined, commands),
    () => false,
  );
  return {
    provider: 'ovn',
    // A port passes packets only on the chassis that it is bound to.
    fenced: true,
    announce(announcement) {
      const registration = new Registration(announcement, localSwitch, southbound);
      registration.start();
      return async () => {
        await registration.stop();
        localSwitch.client.close();
      };
    },
    home: (plot) => new OvnHome(plot, localSwitch, founding, esp),
    outerEnds: async () => [undefined],
  };
}

class OvnHome implements GatewayDatapath {
  readonly namespace: string;
  readonly detach: () => void;
  readonly #routerId: string;
  readonly #switch: LocalSwitch;
  readonly #founding: Batcher<IpCommand>;
  readonly #esp: EspBackend;
  #last: { readonly routing: string; readonly site: NamespaceLayout } | undefined;

  constructor(
    { routerId, onEvent }: GatewayContext,
    localSwitch: LocalSwitch,
    founding: Batcher<IpCommand>,
    esp: EspBackend,
  ) {
    this.namespace = `qvpn-${routerId}`;
    this.detach = localSwitch.watch(routerId, onEvent);
    this.#routerId = routerId;
    this.#switch = localSwitch;
    this.#founding = founding;
    this.#esp = esp;
  }

  async locate({ routing }: GatewaySpec): Promise<NamespaceLayout> {
    return siteOf(this.namespace, routing);
  }

  async build({ routing }: GatewaySpec, verify: boolean): Promise<Built> {
    const text = JSON.stringify(routing);
    const ports = routing.ports.map(switchPortOf);
    // Tunnels that run go on being looked after while Open vSwitch's database is away.
    if (!this.#last) await this.#switch.ready();
    if (verify || this.#last?.routing !== text) {
      this.#last = undefined;
      await this.#make(routing);
      this.#last = { routing: text, site: siteOf(this.namespace, routing) };
    } else {
      await this.#switch.setPorts(this.#routerId, ports);
    }
    const connected = ports.every(({ id }) => this.#switch.isInstalled(this.#routerId, id));
    return { site: this.#last.site, connected, problems: [] };
  }

  async presume(routing: RoutingSpec): Promise<NamespaceLayout> {
    await this.#switch.ready();
    this.#last = { routing: JSON.stringify(routing), site: siteOf(this.namespace, routing) };
    return this.#last.site;
  }

  async remove(): Promise<void> {
    this.#last = undefined;
    await this.#switch.ready();
    if (await namespaceExists(this.namespace)) await this.#adopt(await listLinks(this.namespace));
    await this.#switch.setPorts(this.#routerId, []);
    await removeNamespace(this.namespace, isPlug);
  }

  async #make(routing: RoutingSpec): Promise<void> {
    const { namespace } = this;
    const plugs = routing.ports.map((port) => plugOf(port, interfaceOf(port)));
    const plugIn = (ports: readonly PortSpec[]): Promise<void> =>
      this.#switch.setPorts(this.#routerId, ports.map(switchPortOf));
    const links = (await this.#found(plugs)) ? undefined : await prepareNamespace(namespace);
    const linkOf = (name: string): Link | undefined => links?.find((link) => link.name === name);
    if (links) {
      await this.#adopt(links);
      // Open vSwitch would hold on to a device that is gone, so a new one gets a new port.
      await plugIn(routing.ports.filter((port) => linkOf(interfaceOf(port))));
      // A namespace that was deleted keeps its links for as long as a daemon runs in it.
      for (const { inner, outer } of plugs) if (!linkOf(inner)) await succeeds('ip', ['link', 'delete', outer]);
      const ours = plugs.filter(({ outer }, index) => {
        const name = this.#switch.nameOf(this.#routerId, routing.ports[index]?.id ?? '');
        return (name ?? outer) === outer;
      });
      await ip(undefined, outerEnds(namespace, ours, linkOf));
    }
    await plugIn(routing.ports);
    if (!links)
      await tuneNamespace(
        namespace,
        plugs.map(({ inner }) => ({ name: inner, up: false })),
      );

    const unwanted = (links ?? []).filter((link) => isPlug(link) && !plugs.some(({ inner }) => inner === link.name));
    await deleteLinks(namespace, unwanted);
    await ip(namespace, [
      ['link', 'set', 'lo', 'up'],
      ...addressing('lo', this.#esp === 'userspace' ? footholds(routing) : [], linkOf('lo')),
      ...plugs.flatMap((plug) => settings(plug, linkOf(plug.inner))),
      ...routeCommands(routeTable(routing, interfaceOf), links ? await listStaticRoutes(namespace) : []),
    ]);
    if (this.#switch.inUserSpace)
      await disableChecksumOffload(
        namespace,
        plugs.map(({ inner }) => inner),
      );
  }

  /** A stock agent's links have the names of ours, and are internal ports of the switch or veths. They stay as they are. */
  #adopt(links: readonly Link[]): Promise<void> {
    const names = links.filter(isPlug).flatMap(({ name }) => [name, `tap${name.slice(2)}`]);
    return this.#switch.adopt(this.#routerId, names);
  }

  /** The quick way to a new namespace with its links. False if it was there, or if anything went wrong. */
  async #found(plugs: readonly Plug[]): Promise<boolean> {
    if (await namespaceExists(this.namespace)) return false;
    await this.#switch.setPorts(this.#routerId, []);
    const commands = [['netns', 'add', this.namespace], ...outerEnds(this.namespace, plugs, () => undefined)];
    return this.#founding.run(commands).then(
      () => true,
      () => false,
    );
  }
}

function outerEnds(namespace: string, plugs: readonly Plug[], linkOf: (name: string) => Link | undefined): IpCommand[] {
  const missing = plugs.filter(({ inner }) => !linkOf(inner));
  return [
    ...missing.map((plug) => creation(plug, namespace)),
    // The host itself has no business on a tenant's link.
    ...missing.map(({ outer }) => ['link', 'set', outer, 'addrgenmode', 'none', 'arp', 'off']),
    ...plugs.map(({ outer, mtu }) => ['link', 'set', outer, 'mtu', mtu, 'up']),
  ];
}

function switchPortOf(port: PortSpec): SwitchPort {
  return { name: plugOf(port, '').outer, id: port.id, mac: port.mac_address };
}

/** User-space ESP needs an address of the namespace's own in each local subnet. No host has the subnet's first. */
function footholds({ routes }: RoutingSpec): string[] {
  return routes.map(({ destination }) => hostCidr(destination));
}

function siteOf(namespace: string, { ports, routes }: RoutingSpec): NamespaceLayout {
  const inside = ports.filter((port) => port.role === 'interface');
  return {
    namespace,
    inside: inside.map(interfaceOf),
    attached: [
      ...inside.flatMap((port) => port.addresses.map(canonicalCidr)),
      ...routes.map((route) => route.destination),
    ],
    outside: ports.filter((port) => port.role === 'gateway').flatMap((port) => port.addresses.map(bareAddress)),
    tunnelsOnly: true,
  };
}
