/** The HTTP server: it mounts the paths, checks tokens and formats errors. */

import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import type { Transport } from '../../client/http.js';
import type { Caller } from '../../model/caller.js';
import { ApiError, quote } from '../../model/errors.js';
import { messageOf } from '../../runtime/failure.js';
import { type AnsweredRequest, answeredRequests } from '../../runtime/metrics.js';
import { authFailureRecorder } from '../audit/audit.js';
import type { ServerContext } from '../core/context.js';
import { EventFeed } from '../events/feed.js';
import { MAX_BODY_BYTES } from '../http/body.js';
import { type Endpoint, type InTurn, METHODS, SUCCESS } from '../http/endpoint.js';
import { addressOf, baseUrlOf, callOf, globalRequestIdOf, headerOf, type PathIds } from '../http/request.js';
import { Shares } from '../http/shares.js';
import { mountIdentity } from '../identity/api.js';
import { type Authenticator, builtInAuthenticator } from '../identity/authenticator.js';
import { IdentityError, keystoneError, tokenRequired } from '../identity/errors.js';
import { KeystoneUnavailable } from '../identity/keystone.js';
import { NoAccess } from '../identity/roles.js';
import { IDENTITY_PATH } from '../identity/settings.js';
import type { Throttle } from '../identity/throttle.js';
import { STORAGE_FAULTS, StorageFault, StoreUnavailable } from '../store/failures.js';
import { refuseClient } from './client-errors.js';
import { mountConsole } from './console.js';
import { versionDocument } from './discovery.js';
import { allEndpoints } from './endpoints.js';
import { withLifetimeEcho } from './lifetime-echo.js';
import { mountNeutronProxy } from './neutron-proxy.js';

/** A client that takes nothing of its answer for this long is cut off. */
const STALL_TIMEOUT_MS = 60_000;

export interface ApiSecurity {
  /** With `ca`, clients need a certificate. */
  readonly tls?: Pick<Transport, 'ca' | 'cert' | 'key'> | undefined;
  /** Validates tokens in place of the built-in identity. */
  readonly keystone?: Authenticator;
  /** Counts failed logins, where this process does not count them alone. */
  readonly throttle?: Throttle;
}

export function createApp(
  context: ServerContext,
  isReady: () => boolean,
  { tls, keystone, throttle }: ApiSecurity = {},
): FastifyInstance {
  const authenticator = keystone ?? builtInAuthenticator(context);
  const fail = (error: unknown, request: FastifyRequest, reply: FastifyReply): void => {
    const refusal = error instanceof IdentityError ? error : asRefusal(error, request);
    const { status, message } = refusal;
    if (status === 500) context.log.error({ err: error, ...idsOf(request) }, `${request.method} failed`);
    if (status === 503) context.log.warn(idsOf(request), messageOf(error));
    const waitMs = ('retryAfterMs' in refusal && Number(refusal.retryAfterMs)) || (status === 503 && 1000);
    if (waitMs) void reply.header('retry-after', Math.ceil(waitMs / 1000));
    if (status === 401) {
      void reply.header('www-authenticate', `Keystone uri="${authenticator.loginUrl(baseUrlOf(request, context))}"`);
    }
    // A 401 has Keystone's form on every path, as that is what clients know to log in again on.
    const isKeystones = refusal instanceof IdentityError || request.url.startsWith(`${IDENTITY_PATH}/`);
    void reply
      .code(status)
      .header('x-openstack-request-id', request.id)
      .send(isKeystones ? keystoneError(refusal) : { NeutronError: { type: refusal.type, message, detail: '' } });
  };
  const app = Fastify({
    https: tls ? { ...tls, requestCert: tls.ca !== undefined } : null,
    trustProxy: context.settings.behindProxy ? (_address, hop) => hop === 0 : false,
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: 60_000,
    forceCloseConnections: 'idle',
    // Clients look a name up as if it were an id first, and a name can be long.
    routerOptions: { maxParamLength: 4096 },
    genReqId: () => `req-${randomUUID()}`,
    rewriteUrl: (request) => canonicalUrl(request.url ?? '/'),
    frameworkErrors: fail,
    clientErrorHandler: refuseClient,
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, bytes, done) => done(null, bytes));
  app.addHook('onRequest', (request, reply, done) => {
    void reply.header('x-openstack-request-id', request.id);
    // Node keeps the address once it has been asked for it. Later, a client that has hung up would have none to audit.
    void request.socket.remoteAddress;
    // Fastify would read the body before it answers 404, so a client without a token could make the server buffer one.
    done(request.is404 ? nothingAt(request) : undefined);
  });
  app.addHook('onResponse', (request, { statusCode: status, elapsedTime }, done) => {
    if (answeredRequests.hasSubscribers) {
      // Any client chooses the method, and must not be able to create a metric series for each.
      const method = [...METHODS, 'PATCH', 'HEAD'].includes(request.method) ? request.method : 'other';
      const route = request.routeOptions.url ?? 'unknown';
      answeredRequests.publish({ method, route, status, seconds: elapsedTime / 1000 } satisfies AnsweredRequest);
    }
    const ids = idsOf(request);
    // Whoever follows an operation across services looks for its id.
    const level = ids.global_request && status !== 401 ? 'info' : 'debug';
    context.log[level]({ ...ids, status }, `${request.method} ${request.routeOptions.url ?? 'of an unknown path'}`);
    done();
  });
  app.setErrorHandler(fail);
  app.setNotFoundHandler((request) => {
    throw nothingAt(request);
  });

  app.get('/', async (request) => versionDocument(baseUrlOf(request, context)));
  app.get('/healthz', async (_request, reply) => {
    if (!isReady()) return reply.code(503).send({ status: 'starting' });
    await context.store.checkHealth();
    return { status: 'ok' };
  });
  mountConsole(app, keystone?.loginUrl(''), authenticator.roles);
  const recordAuthFailure = authFailureRecorder(context);
  const feed = new EventFeed(context);
  app.addHook('preClose', async () => feed.stop());
  app.addHook('onSend', (_request, reply, _payload, done) => {
    // Only the connections that are idle now are closed. One that is answered later would hold up the server's end.
    if (feed.stopped) void reply.header('connection', 'close');
    reply.raw.setTimeout(STALL_TIMEOUT_MS, () => reply.raw.destroy());
    done();
  });
  const endpoints = allEndpoints(context, feed);
  const { api } = context.core;
  const own = api.type === 'proxied' ? mountNeutronProxy(app, context, api.relay, authenticator, endpoints) : endpoints;
  const admission = { authenticator, recordAuthFailure, shares: new Shares(context) };
  for (const endpoint of own) mount(app, context, admission, withLifetimeEcho(endpoint));
  if (!keystone) mountIdentity(app, context, throttle);
  return app;
}

interface Admission {
  readonly authenticator: Authenticator;
  readonly recordAuthFailure: ReturnType<typeof authFailureRecorder>;
  readonly shares: Shares;
}

function mount(
  app: FastifyInstance,
  context: ServerContext,
  { authenticator, recordAuthFailure, shares }: Admission,
  endpoint: Endpoint,
): void {
  const admitted = new WeakMap<FastifyRequest, { readonly caller: Caller; readonly inTurn: InTurn }>();
  const identify = async (request: FastifyRequest<{ Params: PathIds }>): Promise<Caller> => {
    const token = headerOf(request, 'x-auth-token');
    try {
      const caller = token && (await authenticator.identify(token));
      if (!caller) throw tokenRequired();
      return caller;
    } catch (error) {
      const change = endpoint.changes?.[request.method];
      const caller = error instanceof NoAccess ? error.claims : undefined;
      const id = request.params.innerId ?? request.params.id;
      if (change)
        recordAuthFailure({ ...change, requestId: request.id, address: addressOf(request), caller, id }, error);
      throw error;
    }
  };
  const offered = METHODS.filter((method) => endpoint[method]);
  app.all<{ Params: PathIds }>(`/v2.0${endpoint.path}`, {
    // This comes before the body is read, so that a client that is refused cannot make the server buffer a body.
    async onRequest(request, reply) {
      if (endpoint.coalesce) await endpoint.coalesce();
      const caller = await identify(request);
      const { projectId } = caller;
      shares.checkRate(projectId);
      const whileOpen = endpoint.longPoll ? undefined : await shares.open(projectId, reply.raw);
      const inTurn: InTurn = (work, extraMs) =>
        whileOpen ? whileOpen(() => shares.inTurn(projectId, work, extraMs)) : shares.inTurn(projectId, work, extraMs);
      admitted.set(request, { caller, inTurn });
    },
    async handler(request, reply) {
      const { caller, inTurn } = admitted.get(request) ?? {};
      const method = offered.find((each) => each === (request.method === 'HEAD' ? 'GET' : request.method));
      const handle = method && endpoint[method];
      if (!handle || !caller || !inTurn) {
        void reply.header('allow', offered.join(', '));
        throw new ApiError('HTTPMethodNotAllowed', `This path takes ${offered.join(', ')}, not ${request.method}.`);
      }
      const call = callOf(request, context, caller, inTurn);
      const answer = await (endpoint.longPoll ? handle(call) : inTurn(() => handle(call), endpoint.agentMs));
      if (answer instanceof Readable) {
        void reply.type('application/json; charset=utf-8');
        // The status has been sent by then, so the client sees only a broken connection.
        answer.on(
          'error',
          (err) => call.isAbandoned() || context.log.error({ err, ...idsOf(request) }, 'A list broke off'),
        );
      }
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

function nothingAt({ url }: FastifyRequest): ApiError {
  return new ApiError('HTTPNotFound', `There is nothing at ${quote(url.split('?')[0] ?? '')}.`);
}

function idsOf(request: FastifyRequest): { readonly request: string; readonly global_request: string | undefined } {
  return { request: request.id, global_request: globalRequestIdOf(request) };
}

function asRefusal(error: unknown, { id: requestId, routeOptions }: FastifyRequest): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof StorageFault) {
    return new ApiError('ServiceUnavailable', `${STORAGE_FAULTS[error.kind]}; tell the operator.`);
  }
  if (error instanceof StoreUnavailable) {
    return new ApiError('ServiceUnavailable', 'The database is not available; try again shortly.');
  }
  if (error instanceof KeystoneUnavailable) {
    return new ApiError('ServiceUnavailable', 'Keystone cannot validate the token now; try again shortly.');
  }
  const status = error instanceof Error && 'statusCode' in error ? Number(error.statusCode) : 500;
  if (status === 413)
    return new ApiError('HTTPRequestEntityTooLarge', `The body is over ${routeOptions.bodyLimit} bytes.`);
  if (status < 500) return new ApiError('HTTPBadRequest', `${messageOf(error).slice(0, 200)}.`);
  return new ApiError('HTTPInternalServerError', `The server failed. Its log has the cause, under ${requestId}.`);
}
