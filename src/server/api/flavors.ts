/** The engines that a cloud offers, as Neutron's service providers and as flavors that cannot be changed. */
import { z } from 'zod';
import { type EngineName, FLAVOR_IDS } from '../../model/engines.js';
import { ApiError, quote } from '../../model/errors.js';
import { filtersOf, matching } from './matching.js';
import type { Route } from './route.js';

const string = z.string();
const providerView = z.object({ service_type: string, name: string, default: z.boolean() });
const flavorView = z
  .object({
    id: string,
    name: string,
    description: string,
    service_type: string,
    enabled: z.boolean(),
    service_profiles: z.array(string),
  })
  .meta({ title: 'flavor' });

export function flavorRoutes(engines: readonly EngineName[]): Route[] {
  const providers = engines.map((name, index) => ({ service_type: 'VPN', name, default: index === 0 }));
  const flavors = engines.map((name) => ({
    id: FLAVOR_IDS[name],
    name,
    description: `Tunnels run by ${name}`,
    service_type: 'VPN',
    enabled: true,
    service_profiles: [],
  }));
  const resource = 'discovery';
  return [
    {
      path: '/service-providers',
      resource,
      GET: {
        action: 'list_service_providers',
        summary: 'List the service providers',
        query: filtersOf(providerView),
        answer: z.object({ service_providers: z.array(providerView) }),
        run: async ({ query }) => ({ service_providers: providers.filter(matching(query)) }),
      },
    },
    {
      path: '/flavors',
      resource,
      GET: {
        action: 'list_flavors',
        summary: 'List the flavors, one for each engine',
        query: filtersOf(flavorView),
        answer: z.object({ flavors: z.array(flavorView) }),
        run: async ({ query }) => ({ flavors: flavors.filter(matching(query)) }),
      },
    },
    {
      path: '/flavors/:id',
      resource,
      GET: {
        action: 'get_flavor',
        summary: 'Show a flavor',
        answer: z.object({ flavor: flavorView }),
        async run({ id }) {
          const flavor = flavors.find((each) => each.id === id);
          if (!flavor) throw new ApiError('FlavorNotFound', `Flavor ${quote(id)} does not exist.`);
          return { flavor };
        },
      },
    },
  ];
}
