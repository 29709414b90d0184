/** The OpenAPI document of the routes. */
import { z } from 'zod';
import { ERROR_STATUS } from '../../model/errors.js';
import { isAttributes } from '../../model/input.js';
import { METHODS, SUCCESS } from '../http/endpoint.js';
import type { Body, Operation, Route } from './route.js';

type Schema = z.core.JSONSchema.BaseSchema;
type Method = (typeof METHODS)[number];

const INFO = {
  title: 'Culvert',
  version: '2.0',
  description:
    "Neutron's VPNaaS API, and the part of its networking API that carries VPNs. This gives each value's plain form; the server also takes numbers and booleans as strings, and a list of one as its item.",
  license: { name: 'Apache-2.0', identifier: 'Apache-2.0' },
};

const refusal = z.object({
  NeutronError: z.object({ type: z.enum(Object.keys(ERROR_STATUS)), message: z.string(), detail: z.string() }),
});
const unauthorized = z.object({ error: z.object({ code: z.literal(401), title: z.string(), message: z.string() }) });

/** Adds the route that describes them all. */
export function withOpenApi(others: readonly Route[]): Route[] {
  let description: object | undefined;
  const routes: Route[] = [
    ...others,
    {
      path: '/openapi',
      resource: 'discovery',
      GET: {
        action: 'get_openapi',
        summary: 'Show this document',
        answer: z.looseObject({ openapi: z.string() }),
        async run({ baseUrl }) {
          description ??= describe(routes);
          return { openapi: '3.1.0', info: INFO, servers: [{ url: baseUrl }], ...description };
        },
      },
    },
  ];
  return routes;
}

function describe(routes: readonly Route[]): object {
  const schemas: Record<string, unknown> = {};
  /** Moves each schema that has a title into the components. */
  const shared = (node: unknown): unknown => {
    if (Array.isArray(node)) return node.map(shared);
    if (!isAttributes(node)) return node;
    const copy = Object.fromEntries(Object.entries(node).map(([key, value]) => [key, shared(value)]));
    if (typeof node.title !== 'string') return copy;
    schemas[node.title] = copy;
    return { $ref: `#/components/schemas/${node.title}` };
  };
  const paths = routes.map((route) => {
    const operations = METHODS.flatMap((method) => {
      const operation = route[method];
      return operation ? [[method.toLowerCase(), describeOperation(route, method, operation)]] : [];
    });
    return [`/v2.0${route.path.replace(/:(\w+)/g, '{$1}')}`, shared(Object.fromEntries(operations))];
  });
  return {
    security: [{ token: [] }],
    paths: Object.fromEntries(paths),
    components: {
      schemas,
      responses: {
        Unauthorized: { description: 'The token is missing or not valid.', ...json(answerSchema(unauthorized)) },
        TooManyRequests: {
          description: 'The project has sent too much. Nothing was done, so the request can be sent again.',
          headers: { 'Retry-After': { description: 'The seconds to wait.', schema: { type: 'integer', minimum: 1 } } },
          ...json(answerSchema(refusal)),
        },
        Error: { description: 'The request was refused, or failed.', ...json(answerSchema(refusal)) },
      },
      securitySchemes: { token: { type: 'apiKey', in: 'header', name: 'X-Auth-Token' } },
    },
  };
}

function describeOperation(route: Route, method: Method, operation: Operation): object {
  const { action, summary, query, headers, body, answer } = operation;
  const inPath = [...route.path.matchAll(/:(\w+)/g)].map(([, name]) => ({
    name,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const given = (where: string, schemas: Operation['query'] = {}): object[] =>
    Object.entries(schemas).map(([name, schema]) => ({ name, in: where, schema: convert(schema) }));
  return {
    operationId: action,
    summary,
    tags: [route.resource],
    parameters: [...inPath, ...given('query', query), ...given('header', headers)],
    ...(body && { requestBody: { required: true, ...json(bodySchema(body)) } }),
    responses: {
      [SUCCESS[method]]: { description: 'Done.', ...(answer && json(answerSchema(answer))) },
      401: { $ref: '#/components/responses/Unauthorized' },
      429: { $ref: '#/components/responses/TooManyRequests' },
      default: { $ref: '#/components/responses/Error' },
    },
  };
}

function bodySchema({ key, schema, defaults = {} }: Body): Schema {
  const { properties = {}, required = [], ...rest } = convert(schema);
  for (const [field, value] of Object.entries(defaults))
    properties[field] = { ...Object(properties[field]), default: value };
  const attributes = { ...rest, properties, required: required.filter((field) => !Object.hasOwn(defaults, field)) };
  return key === undefined ? attributes : { type: 'object', properties: { [key]: attributes }, required: [key] };
}

/** The limit on a list is that of a request: connections add to a router's routes. */
function answerSchema(schema: z.ZodType): Schema {
  return convert(schema, (each) => delete each.maxItems);
}

function convert(schema: z.ZodType, edit?: (each: Schema) => void): Schema {
  const { $schema, ...converted } = z.toJSONSchema(schema, { override: ({ jsonSchema }) => edit?.(jsonSchema) });
  return converted;
}

function json(schema: Schema): object {
  return { content: { 'application/json': { schema } } };
}
