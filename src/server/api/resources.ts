/** The paths of the stored resources. */
import { type Attributes, parseInput } from '../../model/input.js';
import { interfaceRequest, routesRequest } from '../../model/network.js';
import type { Cloud } from '../cloud.js';
import { type Collection, getVisible, type Request } from '../collection.js';
import { networks } from '../network/networks.js';
import { ports } from '../network/ports.js';
import { addInterface, removeInterface } from '../network/router-interfaces.js';
import { editRoutes } from '../network/router-routes.js';
import { routers } from '../network/routers.js';
import { subnets } from '../network/subnets.js';
import { changeRow, Operations, type Page } from '../operations.js';
import type { ResourceTable, Row } from '../store/tables.js';
import { connections } from '../vpn/connections.js';
import { endpointGroups } from '../vpn/endpoint-groups.js';
import { historyOf } from '../vpn/history.js';
import { ikePolicies, ipsecPolicies } from '../vpn/policies.js';
import { services } from '../vpn/services.js';
import { type Endpoint, unwrap } from './endpoint.js';

export function resourceEndpoints(cloud: Cloud): Endpoint[] {
  return [
    ...collectionEndpoints(cloud, ikePolicies),
    ...collectionEndpoints(cloud, ipsecPolicies),
    ...collectionEndpoints(cloud, endpointGroups),
    ...collectionEndpoints(cloud, services),
    ...collectionEndpoints(cloud, connections),
    ...collectionEndpoints(cloud, networks),
    ...collectionEndpoints(cloud, subnets),
    ...collectionEndpoints(cloud, ports),
    ...collectionEndpoints(cloud, routers),
    ...routerActions(cloud),
    {
      path: `/${connections.resource.path}/:id/status-history`,
      GET: ({ caller, id }) =>
        cloud.store.read(async (db) => ({
          status_history: await historyOf(db, (await getVisible({ db, caller }, connections, id)).id),
        })),
    },
  ];
}

function collectionEndpoints<T extends ResourceTable, Create, Update, Field extends string>(
  cloud: Cloud,
  collection: Collection<T, Create, Update, Field>,
): Endpoint[] {
  const operations = new Operations(cloud, collection);
  const { path, singular, plural } = collection.resource;
  return [
    {
      path: `/${path}`,
      async GET({ caller, query, baseUrl }) {
        const page = await operations.list(caller, query);
        const links = page.paging && { [`${plural}_links`]: pageLinks(page, `${baseUrl}/v2.0/${path}`, query) };
        return { [plural]: page.items.map(selector(query)), ...links };
      },
      POST: async ({ caller, body }) => ({ [singular]: await operations.create(caller, unwrap(body(), singular)) }),
    },
    {
      path: `/${path}/:id`,
      GET: async ({ caller, id, query }) => ({ [singular]: selector(query)(await operations.show(caller, id)) }),
      PUT: async ({ caller, id, body }) => ({
        [singular]: await operations.update(caller, id, unwrap(body(), singular)),
      }),
      DELETE: ({ caller, id }) => operations.remove(caller, id),
    },
  ];
}

function routerActions(cloud: Cloud): Endpoint[] {
  const operations = new Operations(cloud, routers);
  const action = (
    name: string,
    act: (request: Request, router: Row<'routers'>, body: Attributes) => Promise<object>,
  ): Endpoint => ({
    path: `/routers/:id/${name}`,
    async PUT({ caller, id, body }) {
      const attributes = body();
      return changeRow(cloud, caller, routers, id, (request, router) => act(request, router, attributes));
    },
  });
  return [
    action('add_router_interface', (request, router, body) =>
      addInterface(request, router, parseInput(interfaceRequest, body)),
    ),
    action('remove_router_interface', (request, router, body) =>
      removeInterface(request, router, parseInput(interfaceRequest, body)),
    ),
    ...(['add', 'remove'] as const).map((edit) =>
      action(`${edit}_extraroutes`, async (request, router, body) => {
        await editRoutes(request, router, edit, parseInput(routesRequest, unwrap(body, 'router')).routes);
        return { router: await operations.viewById(request, router.id) };
      }),
    ),
  ];
}

/** Keeps the `fields` that were asked for, or all if none were. */
function selector(query: URLSearchParams): (view: Attributes) => Attributes {
  const fields = new Set(query.getAll('fields').filter(Boolean));
  if (fields.size === 0) return (view) => view;
  return (view) => Object.fromEntries(Object.entries(view).filter(([field]) => fields.has(field)));
}

function pageLinks({ items, paging }: Page, url: string, query: URLSearchParams): object[] {
  const link = (rel: 'next' | 'previous', marker: string | undefined): object[] => {
    if (!paging?.[rel] || marker === undefined) return [];
    const parameters = new URLSearchParams([...query].filter(([name]) => name !== 'marker' && name !== 'page_reverse'));
    parameters.set('marker', marker);
    if (rel === 'previous') parameters.set('page_reverse', 'True');
    return [{ rel, href: `${url}?${parameters}` }];
  };
  return [...link('next', items.at(-1)?.id), ...link('previous', items[0]?.id)];
}
