/**
 * The paths that both Neutron and Culvert answer.
 *
 * Lists such as agents and extensions are merged. A change to a router or a subnet passes an in-use check and then goes
 * on to Neutron. Neutron checks the token of whatever is passed on, so a client that may use Neutron but not VPNs gets
 * from these paths what it would get from Neutron alone.
 */
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { HttpAnswer, HttpRequest } from '../../client/http.js';
import type { Caller } from '../../model/caller.js';
import { ApiError } from '../../model/errors.js';
import { isAttributes } from '../../model/input.js';
import { jsonOf } from '../../runtime/json.js';
import type { ServerContext } from '../core/context.js';
import { parseBody } from '../http/body.js';
import { type Endpoint, METHODS, SUCCESS } from '../http/endpoint.js';
import { callOf, headerOf, type PathIds, queryOf } from '../http/request.js';
import type { Authenticator } from '../identity/authenticator.js';
import { inUseChecks } from './neutron-in-use.js';

/** The lists to merge, each with the field that tells its items apart. */
const LISTS = new Map([
  ['/extensions', 'alias'],
  ['/agents', 'id'],
  ['/flavors', 'id'],
  ['/service-providers', undefined],
]);
const ITEMS = ['/extensions/:id', '/agents/:id', '/flavors/:id'];

const REQUEST_HEADERS = [
  'x-auth-token',
  'x-service-token',
  'x-openstack-request-id',
  'if-match',
  'accept-language',
  'user-agent',
];
const RESPONSE_HEADERS = ['content-type', 'www-authenticate', 'x-openstack-request-id', 'retry-after'];

type Request = FastifyRequest<{ Params: PathIds }>;

/** Mounts the shared paths, and returns the endpoints that are Culvert's alone. */
export function mountNeutronProxy(
  app: FastifyInstance,
  context: ServerContext,
  sendToNeutron: (request: HttpRequest) => Promise<HttpAnswer>,
  authenticator: Authenticator,
  endpoints: readonly Endpoint[],
): Endpoint[] {
  const relay = (request: Request): Promise<HttpAnswer> =>
    sendToNeutron({
      method: request.method === 'HEAD' ? 'GET' : request.method,
      url: request.url,
      headers: Object.fromEntries(
        REQUEST_HEADERS.flatMap((name) => (headerOf(request, name) ? [[name, headerOf(request, name)]] : [])),
      ),
      body: Buffer.isBuffer(request.body) && request.body.length > 0 ? parseBody(request.body) : undefined,
    });
  const identify = async (request: Request): Promise<Caller | undefined> => {
    try {
      return await authenticator.identify(headerOf(request, 'x-auth-token'));
    } catch (error) {
      if (error instanceof ApiError) return undefined;
      throw error;
    }
  };
  /**
   * `join` answers the request, and may run our own handler for that. A request without a valid caller, or that we have
   * no handler for, goes straight to Neutron.
   */
  const mount = (
    endpoint: Endpoint,
    join: (request: Request, reply: FastifyReply, ours: () => Promise<unknown>, status: number) => Promise<unknown>,
  ): void => {
    app.all<{ Params: PathIds }>(`/v2.0${endpoint.path}`, async (request, reply) => {
      const method = METHODS.find((each) => each === request.method);
      const handler = method && endpoint[method];
      const caller = handler && (await identify(request));
      if (!caller) return passBack(reply, await relay(request));
      return join(request, reply, () => handler(callOf(request, context, caller)), SUCCESS[method]);
    });
  };

  for (const endpoint of endpoints.filter(({ path }) => LISTS.has(path))) {
    mount(endpoint, async (request, reply, ours) => {
      const query = queryOf(request);
      if (endpoint.path === '/agents' && query.getAll('agent_type').join() === 'VPN Agent') return ours();
      const theirs = await relay(request);
      // Neutron may have no flavors.
      if (theirs.status === 404) return ours();
      if (!theirs.ok || query.has('marker')) return passBack(reply, theirs);
      return merge(jsonOf(theirs.text), await ours(), LISTS.get(endpoint.path));
    });
  }
  for (const endpoint of endpoints.filter(({ path }) => ITEMS.includes(path))) {
    mount(endpoint, async (request, reply, ours, status) => {
      try {
        const answer = await ours();
        return reply.code(status).send(answer);
      } catch (error) {
        if (!(error instanceof ApiError) || ![403, 404].includes(error.status)) throw error;
        return passBack(reply, await relay(request));
      }
    });
  }
  for (const endpoint of inUseChecks(context)) {
    mount(endpoint, async (request, reply, check) => {
      await check();
      return passBack(reply, await relay(request));
    });
  }
  return endpoints.filter(({ path }) => !LISTS.has(path) && !ITEMS.includes(path));
}

function passBack(reply: FastifyReply, { status, headers, text }: HttpAnswer): FastifyReply {
  for (const name of RESPONSE_HEADERS) if (headers[name]) void reply.header(name, headers[name]);
  return reply.code(status).send(text || undefined);
}

/** Ours take the place of Neutron's that have the same `key`. */
function merge(theirs: unknown, ours: unknown, key: string | undefined): object {
  const [name = '', own] = Object.entries(isAttributes(ours) ? ours : {})[0] ?? [];
  const answer = isAttributes(theirs) ? theirs : {};
  const itemsOf = (list: unknown) => (Array.isArray(list) ? list.filter(isAttributes) : []);
  const others = itemsOf(answer[name]).filter((item) => !key || !itemsOf(own).some((each) => each[key] === item[key]));
  return { ...answer, [name]: [...others, ...itemsOf(own)] };
}
