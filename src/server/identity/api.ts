/** Serves the built-in identity: the part of Keystone v3 that OpenStack's clients use. */
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { groupBy } from '../../runtime/group-by.js';
import { type Attempt, audited, authFailureRecorder, type Subject } from '../audit/audit.js';
import type { ServerContext } from '../core/context.js';
import { parseBody } from '../http/body.js';
import { addressOf, baseUrlOf, headerOf, queryOf } from '../http/request.js';
import { credentialRoutes } from './credential-routes.js';
import { IdentityError, tokenRequired } from './errors.js';
import { Passwords } from './passwords.js';
import { projectRoutes } from './project-routes.js';
import { roleRoutes } from './role-routes.js';
import { rolesOf } from './roles.js';
import { type AnonymousCall, type Answer, accessDenial, type IdentityContext, type Route } from './route.js';
import { IDENTITY_PATH } from './settings.js';
import { Throttle } from './throttle.js';
import { tokenRoutes } from './token-routes.js';
import { findToken } from './tokens.js';
import { userRoutes } from './user-routes.js';

/** Anyone may send a login, so it is kept small. */
const MAX_IDENTITY_BODY_BYTES = 16 * 1024;

type Request = FastifyRequest<{ Params: Partial<AnonymousCall['params']> }>;

export function identityRoutes(context: ServerContext, throttle: Throttle = new Throttle(context.now)): Route[] {
  const passwords = new Passwords(context.settings.passwordRounds);
  const identityContext: IdentityContext = { ...context, passwords, throttle };
  return [tokenRoutes, projectRoutes, userRoutes, roleRoutes, credentialRoutes].flatMap((each) =>
    each(identityContext),
  );
}

export function mountIdentity(app: FastifyInstance, context: ServerContext, throttle?: Throttle): void {
  const authorized = new WeakMap<FastifyRequest, (call: AnonymousCall) => Promise<Answer>>();
  const recordAuthFailure = authFailureRecorder(context);

  const authorize = async (
    request: Request,
    routes: readonly Route[],
  ): Promise<(call: AnonymousCall) => Promise<Answer>> => {
    const route = routes.find(({ method }) => method === (request.method === 'HEAD' ? 'GET' : request.method));
    if (route?.access === 'anyone') return route.answer;
    const token = await context.store.read((db) => findToken(db, headerOf(request, 'x-auth-token'), context.now()));
    const attempt = route?.action && attemptOf(request, route.action);
    if (!token) {
      if (attempt) recordAuthFailure(attempt, tokenRequired());
      throw tokenRequired();
    }
    if (!route) throw new IdentityError(405, `This path takes ${routes.map(({ method }) => method).join(', ')}.`);
    const caller = { userId: token.userId, projectId: token.projectId, role: rolesOf(token.roles)[0] };
    const withAudit = <T>(work: (audit: Subject) => Promise<T>): Promise<T> =>
      attempt ? audited(context, { ...attempt, caller }, work) : work({});
    const denial = accessDenial(route, token, request.params.user);
    if (denial) return withAudit(() => Promise.reject(denial));
    return (call) => withAudit((audit) => route.answer({ ...call, token, audit }));
  };

  for (const [path, routes] of groupBy(identityRoutes(context, throttle), (route) => route.path)) {
    app.all<{ Params: Request['params'] }>(`${IDENTITY_PATH}${path}`, {
      bodyLimit: MAX_IDENTITY_BODY_BYTES,
      async onRequest(request) {
        authorized.set(request, await authorize(request, routes));
      },
      async handler(request, reply) {
        const answer = await authorized.get(request)?.({
          params: { user: '', project: '', role: '', id: '', ...request.params },
          query: queryOf(request),
          baseUrl: baseUrlOf(request, context),
          address: request.ip,
          subjectToken: headerOf(request, 'x-subject-token'),
          audit: {},
          body: () => parseBody(request.body),
        });
        if (!answer) throw tokenRequired();
        if (answer.subjectToken) void reply.header('x-subject-token', answer.subjectToken);
        return reply.code(answer.status).header('cache-control', 'no-store').send(answer.body);
      },
    });
  }
}

function attemptOf(request: Request, action: string): Attempt {
  const { user, project, role, id } = request.params;
  const subject = { id: id ?? (role ? `${user}/${role}` : (user ?? project)), owner: project };
  return {
    requestId: request.id,
    address: addressOf(request),
    action,
    resource: action.replace(/^\w+?_/, ''),
    ...subject,
  };
}
