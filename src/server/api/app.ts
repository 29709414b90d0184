/** HTTP: paths, tokens and the form of errors. */
import { randomUUID } from 'node:crypto';
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import type { Caller } from '../../model/caller.js';
import { ApiError, quote } from '../../model/errors.js';
import { messageOf } from '../../runtime/failure.js';
import type { Cloud } from '../cloud.js';
import { authenticate } from '../identity/tokens.js';
import { StoreUnavailable } from '../store/failures.js';
import { MAX_BODY_BYTES, parseBody } from './body.js';
import { versionDocument } from './discovery.js';
import { type Endpoint, METHODS } from './endpoint.js';
import { allEndpoints } from './endpoints.js';

const SUCCESS = { GET: 200, POST: 201, PUT: 200, DELETE: 204 } as const;

/** In the form of Keystone's middleware, which is what clients know to log in again on. */
const UNAUTHORIZED = {
  error: { code: 401, title: 'Unauthorized', message: 'The request needs a valid token in X-Auth-Token.' },
};

export function createApp(cloud: Cloud, isReady: () => boolean): FastifyInstance {
  const fail = (error: unknown, request: FastifyRequest, reply: FastifyReply): void => {
    const refusal = asRefusal(error, request.id);
    if (refusal.status === 500) cloud.log.error({ err: error, request: request.id }, `${request.method} failed`);
    if (refusal.status === 503) {
      cloud.log.warn({ request: request.id }, messageOf(error));
      void reply.header('retry-after', 1);
    }
    void reply
      .code(refusal.status)
      .send({ NeutronError: { type: refusal.type, message: refusal.message, detail: '' } });
  };
  const app = Fastify({
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: 60_000,
    forceCloseConnections: 'idle',
    // Clients look a name up as if it were an id first, and a name can be long.
    routerOptions: { maxParamLength: 4096 },
    genReqId: () => `req-${randomUUID()}`,
    rewriteUrl: (request) => canonicalUrl(request.url ?? '/'),
    frameworkErrors: fail,
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, bytes, done) => done(null, bytes));
  app.addHook('onRequest', (request, reply, done) => {
    void reply.header('x-openstack-request-id', request.id);
    done();
  });
  app.setErrorHandler(fail);
  app.setNotFoundHandler((request) => {
    throw new ApiError('HTTPNotFound', `There is nothing at ${quote(request.url.split('?')[0] ?? '')}.`);
  });

  app.get('/', async (request) => versionDocument(baseUrlOf(request)));
  app.get('/healthz', async (_request, reply) => {
    if (!isReady()) return reply.code(503).send({ status: 'starting' });
    await cloud.store.read((db) => db.selectFrom('facts').select('name').execute());
    return { status: 'ok' };
  });
  for (const endpoint of allEndpoints(cloud)) mount(app, cloud, endpoint);
  return app;
}

function mount(app: FastifyInstance, cloud: Cloud, endpoint: Endpoint): void {
  const callers = new WeakMap<FastifyRequest, Caller>();
  const offered = METHODS.filter((method) => endpoint[method]);
  app.all<{ Params: { id?: string; innerId?: string } }>(`/v2.0${endpoint.path}`, {
    // Before the body is read, so that a stranger cannot make the server hold one.
    async onRequest(request, reply) {
      const token = request.headers['x-auth-token'];
      const caller = typeof token === 'string' && (await authenticate(cloud.store, token, cloud.now()));
      if (!caller) return reply.code(401).send(UNAUTHORIZED);
      callers.set(request, caller);
      return undefined;
    },
    async handler(request, reply) {
      const caller = callers.get(request);
      const method = offered.find((each) => each === (request.method === 'HEAD' ? 'GET' : request.method));
      if (!method || !caller) {
        void reply.header('allow', offered.join(', '));
        throw new ApiError('HTTPMethodNotAllowed', `This path takes ${offered.join(', ')}, not ${request.method}.`);
      }
      const answer = await endpoint[method]?.({
        caller,
        requestId: request.id,
        id: request.params.id ?? '',
        innerId: request.params.innerId ?? '',
        query: new URLSearchParams(/\?.*/s.exec(request.url)?.[0]),
        baseUrl: baseUrlOf(request),
        body: () => parseBody(request.body),
      });
      return reply.code(SUCCESS[method]).send(answer);
    },
  });
}

/** Neutron also answers with a `.json` suffix, a trailing slash, or underscores in a VPN collection's name. */
function canonicalUrl(url: string): string {
  return url.replace(
    /^[^?]*/,
    (path) =>
      path
        .replace(/(\.json)?\/?$/, '')
        .replace(/^\/v2\.0\/vpn\/[^/]+/, (collection) => collection.replaceAll('_', '-')) || '/',
  );
}

function baseUrlOf(request: FastifyRequest): string {
  return `${request.protocol}://${request.host}`;
}

function asRefusal(error: unknown, requestId: string): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof StoreUnavailable) {
    return new ApiError('ServiceUnavailable', 'The database is not available; try again shortly.');
  }
  const status = error instanceof Error && 'statusCode' in error ? Number(error.statusCode) : 500;
  if (status === 413) return new ApiError('HTTPRequestEntityTooLarge', `The body is over ${MAX_BODY_BYTES} bytes.`);
  if (status < 500) return new ApiError('HTTPBadRequest', `${messageOf(error).slice(0, 200)}.`);
  return new ApiError('HTTPInternalServerError', `The server failed. Its log has the cause, under ${requestId}.`);
}
