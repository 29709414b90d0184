/** How a server works beside Neutron. */
import { NETWORK_CORES } from '../model/network.js';
import { url } from './identity-options.js';
import { type Get, option } from './option.js';
import { delay, oneOf, optional } from './values.js';

export function neutronOptions(get: Get) {
  return {
    networkCore: get(
      option(
        'culvert',
        'network_core',
        oneOf(NETWORK_CORES),
        'builtin',
        'Which service owns the networks and routers: `builtin`, or [`neutron`](beside-neutron.md). A database keeps the one that it was first used with.',
      ),
    ),
    neutron: {
      url: get(
        option(
          'culvert',
          'neutron_url',
          optional(url),
          '',
          "Beside Neutron, Neutron's own API, behind the proxy that joins the two. It is called with the account and the TLS files of `[keystone_authtoken]`.",
        ),
      ),
      timeoutMs: get(
        option(
          'culvert',
          'neutron_timeout',
          delay,
          '30',
          'Seconds that Neutron has to answer a request. A client waits at most 1.5 times this for all the requests that its change needs.',
        ),
      ),
      checkIntervalMs: get(
        option(
          'culvert',
          'neutron_check_interval',
          delay,
          '30',
          'Seconds between searches of Neutron for changed routers, lost ports and orphans.',
        ),
      ),
    },
  } as const;
}
