/** What an agent reads under a stock Neutron server, and what it makes of a stock agent's files. */
import { SetupError } from '../runtime/failure.js';
import type { Entry } from './ini.js';
import { type Get, option } from './option.js';
import { delay, optional, path } from './values.js';

export function stockOptions(get: Get) {
  return {
    deviceDriver: get(
      option(
        'vpnagent',
        'vpn_device_driver',
        optional(String),
        '',
        "Marks the files as [a stock agent's](agent-swap.md#configuration). An agent takes its provider and engine from it.",
      ),
    ),
    stockFolder: get(
      option(
        'ipsec',
        'config_base_dir',
        optional(path),
        '',
        "Where a stock agent keeps its daemons' files. An agent takes over the routers that it finds there. In a stock agent's files the default is `$state_path/ipsec`.",
      ),
    ),
    responseTimeoutMs: get(
      option('DEFAULT', 'rpc_response_timeout', delay, '60', 'Seconds that an agent waits for a stock server.'),
    ),
  } as const;
}

const AGENT_SECTIONS = ['DEFAULT', 'agent', 'ipsec', 'vpnagent', 'ovn', 'ovs', 'oslo_messaging_rabbit', 'culvert'];
const FOR_SERVERS = /^(bind_|ovn_nb_|l3_ha_|ha_vrrp_)/;

export function namesStockDriver(entries: readonly Entry[]): boolean {
  return driverOf(entries) !== undefined;
}

/**
 * The entries that concern an agent, after the defaults that a stock agent would have had. The rest of neutron.conf
 * is often a sample's, such as a database that Culvert could not use.
 */
export function asStockAgent(entries: readonly Entry[]): Entry[] {
  const { ovn, engine } = stockAgentOf(entries);
  const defaults = [
    ['DEFAULT', 'state_path', '/var/lib/neutron'],
    ['ipsec', 'config_base_dir', '$state_path/ipsec'],
    ['culvert', 'provider', ovn ? 'ovn' : 'l3'],
    ['culvert', 'engines', engine],
  ] as const;
  return [
    ...defaults.map(([section, name, value]) => ({ section, name, value, place: "a stock agent's default" })),
    ...entries.filter(({ section, name }) => AGENT_SECTIONS.includes(section) && !FOR_SERVERS.test(name)),
  ];
}

/** The name of the stock agent's program, after which some of its files are named. */
export function stockProgramOf(entries: readonly Entry[]): string {
  return stockAgentOf(entries).ovn ? 'neutron-ovn-vpn-agent' : 'neutron-l3-agent';
}

function stockAgentOf(entries: readonly Entry[]): { readonly ovn: boolean; readonly engine: string } {
  const driver = driverOf(entries);
  // Each of the two stock agents has its own default, and only one of them needs the southbound database.
  const byDefault = entries.some(({ name }) => name === 'ovn_sb_connection') ? 'OvnStrongSwanDriver' : 'OpenSwanDriver';
  const [, ovn, swan] =
    /(?:^|\.)(Ovn)?(?:Fedora)?(Strong|Libre|Open)SwanDriver$/.exec(driver?.value ?? byDefault) ?? [];
  if (!swan) {
    throw new SetupError(
      `${driver?.place}: invalid vpn_device_driver: expected one of Neutron's drivers for strongSwan or Libreswan.`,
    );
  }
  return { ovn: ovn !== undefined, engine: swan === 'Strong' ? 'strongswan' : 'libreswan' };
}

function driverOf(entries: readonly Entry[]): Entry | undefined {
  return entries.findLast(
    ({ section, name, value }) => section === 'vpnagent' && name === 'vpn_device_driver' && value,
  );
}
