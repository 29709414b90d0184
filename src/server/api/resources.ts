/** The paths of the stored resources. */
import { Readable } from 'node:stream';
import { z } from 'zod';
import { uuid } from '../../model/fields.js';
import type { Attributes } from '../../model/input.js';
import { interfaceRequest, routesRequest } from '../../model/network.js';
import type { ServerContext } from '../core/context.js';
import type { Call } from '../http/endpoint.js';
import { networks } from '../network/networks.js';
import { ports } from '../network/ports.js';
import { addInterface, removeInterface } from '../network/router-interfaces.js';
import { editRoutes } from '../network/router-routes.js';
import { routers } from '../network/routers.js';
import { subnets } from '../network/subnets.js';
import type { Collection, Request } from '../resources/collection.js';
import { fieldsOf } from '../resources/fields.js';
import type { Page } from '../resources/listing.js';
import { changeRow, Operations } from '../resources/operations.js';
import type { View } from '../resources/views.js';
import type { ResourceTable, Row } from '../store/tables.js';
import { certificates } from '../vpn/certificates.js';
import { connections } from '../vpn/connections.js';
import { endpointGroups } from '../vpn/endpoint-groups.js';
import { ikePolicies, ipsecPolicies } from '../vpn/policies.js';
import { services } from '../vpn/services.js';
import { attributesOf, type Body, inputOf, type Route } from './route.js';
import { creationOf, FIELDS, links, listQueryOf, viewOf } from './shapes.js';
import { shown, shownList } from './shown.js';

const routerInterface = z.object({
  id: uuid,
  project_id: z.string(),
  tenant_id: z.string(),
  port_id: uuid,
  network_id: uuid,
  subnet_id: uuid,
  subnet_ids: z.array(uuid),
});

const idempotencyKey = z
  .string()
  .describe('For a day, a request with the same key creates nothing, and gets what the first has created.');

export function vpnRoutes(context: ServerContext): Route[] {
  return [
    ...collectionRoutes(context, ikePolicies),
    ...collectionRoutes(context, ipsecPolicies),
    ...collectionRoutes(context, endpointGroups),
    ...collectionRoutes(context, certificates),
    ...collectionRoutes(context, services),
    ...collectionRoutes(context, connections),
  ];
}

export function networkRoutes(context: ServerContext): Route[] {
  return [
    ...collectionRoutes(context, networks),
    ...collectionRoutes(context, subnets),
    ...collectionRoutes(context, ports),
    ...collectionRoutes(context, routers),
    ...routerActions(context),
  ];
}

function collectionRoutes<T extends ResourceTable, Create, Update, Field extends string>(
  context: ServerContext,
  collection: Collection<T, Create, Update, Field>,
): Route[] {
  const operations = new Operations(context, collection);
  const { resource } = collection;
  const { path, singular, plural, title } = resource;
  const view = viewOf(resource);
  const answer = z.object({ [singular]: view });
  const creation = creationOf(resource);
  const update = { key: singular, schema: resource.update };
  return [
    {
      path: `/${path}`,
      resource: singular,
      GET: {
        action: `list_${plural}`,
        summary: `${title}: list`,
        query: listQueryOf(resource, collection.filters?.keys()),
        answer: z.object({ [plural]: z.array(view), [`${plural}_links`]: links.optional() }),
        async run(call, _subject, auditKeys) {
          const { caller, query, baseUrl } = call;
          const show = (views: View[]): Attributes[] => shownList(resource, call, auditKeys, views);
          const page = await operations.list(caller, query);
          const paging = page.paging && { [`${plural}_links`]: pageLinks(page, `${baseUrl}/v2.0/${path}`, query) };
          const first = show(page.items);
          if (!page.rest) return { [plural]: first, ...paging };
          const text = listText(plural, itemsText(first), nextPart(page.rest, show, call), paging);
          return Readable.from(text, { objectMode: false });
        },
      },
      POST: {
        action: `create_${singular}`,
        summary: `${title}: create`,
        query: FIELDS,
        body: creation,
        headers: { 'Idempotency-Key': idempotencyKey },
        answer,
        async run(call, subject, auditKeys) {
          const created = await operations.create(call, attributesOf(call, creation), subject, call.idempotencyKey);
          return shown(resource, call, auditKeys, created);
        },
      },
    },
    {
      path: `/${path}/:id`,
      resource: singular,
      GET: {
        action: `get_${singular}`,
        summary: `${title}: show`,
        query: FIELDS,
        answer,
        run: async (call, _subject, auditKeys) =>
          shown(resource, call, auditKeys, await operations.show(call.caller, call.id, fieldsOf(call.query))),
      },
      PUT: {
        action: `update_${singular}`,
        summary: `${title}: change`,
        query: FIELDS,
        body: update,
        answer,
        run: async (call, subject, auditKeys) =>
          shown(resource, call, auditKeys, await operations.update(call, call.id, attributesOf(call, update), subject)),
      },
      DELETE: {
        action: `delete_${singular}`,
        summary: `${title}: delete`,
        run: (call, subject) => operations.remove(call, call.id, subject),
      },
    },
  ];
}

function routerActions(context: ServerContext): Route[] {
  const operations = new Operations(context, routers);
  const route = <T>(
    about: { action: string; summary: string; body: Body<T>; answer: z.ZodType },
    act: (request: Request, router: Row<'routers'>, input: T) => Promise<object>,
  ): Route => ({
    path: `/routers/:id/${about.action}`,
    resource: routers.resource.singular,
    PUT: {
      ...about,
      async run(call, subject) {
        const input = inputOf(call, about.body);
        return changeRow(context, call.caller, routers, call.id, subject, (request, row) => act(request, row, input));
      },
    },
  });
  const ofInterface = { body: { schema: interfaceRequest }, answer: routerInterface };
  const ofRoutes = {
    body: { key: 'router', schema: routesRequest },
    answer: z.object({ router: viewOf(routers.resource) }),
  };
  return [
    route({ action: 'add_router_interface', summary: 'Attach a subnet or port', ...ofInterface }, addInterface),
    route({ action: 'remove_router_interface', summary: 'Detach a subnet or port', ...ofInterface }, removeInterface),
    ...(['add', 'remove'] as const).map((edit) =>
      route(
        { action: `${edit}_extraroutes`, summary: `Router: ${edit} routes`, ...ofRoutes },
        async (request, router, { routes }) => {
          await editRoutes(request, router, edit, routes);
          return { router: await operations.viewById(request, router.id) };
        },
      ),
    ),
  ];
}

/** A list of any length, as JSON that is made as fast as the client takes it. */
async function* listText(
  plural: string,
  first: string,
  next: () => Promise<string | undefined>,
  paging: object | undefined,
): AsyncGenerator<string> {
  yield `{"${plural}":[${first}`;
  let separator = first && ',';
  for (let text = await next(); text !== undefined; text = await next()) {
    if (text === '') continue;
    yield `${separator}${text}`;
    separator = ',';
  }
  yield paging ? `],${JSON.stringify(paging).slice(1)}` : ']}';
}

/** Gives the function that reads the text of the next part, in a turn of its own. */
function nextPart(
  rest: AsyncIterator<View[]>,
  show: (views: View[]) => Attributes[],
  { inTurn }: Call,
): () => Promise<string | undefined> {
  return () =>
    inTurn(async () => {
      const part = await rest.next();
      return part.done ? undefined : itemsText(show(part.value));
    });
}

function itemsText(items: readonly Attributes[]): string {
  return JSON.stringify(items).slice(1, -1);
}

function pageLinks({ paging }: Page, url: string, query: URLSearchParams): object[] {
  const link = (rel: 'next' | 'previous'): object[] => {
    const marker = paging?.[rel];
    if (marker === undefined) return [];
    const parameters = new URLSearchParams([...query].filter(([name]) => name !== 'marker' && name !== 'page_reverse'));
    parameters.set('marker', marker);
    if (rel === 'previous') parameters.set('page_reverse', 'True');
    return [{ rel, href: `${url}?${parameters}` }];
  };
  return [...link('next'), ...link('previous')];
}
