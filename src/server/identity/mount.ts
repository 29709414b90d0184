/** Serves the built-in identity: the part of Keystone v3 that OpenStack's clients use. */
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { groupBy } from '../../runtime/group-by.js';
import { type Attempt, audited, authFailureRecorder, type Subject } from '../audit/audit.js';
import type { ServerContext } from '../core/context.js';
import { parseBody } from '../http/body.js';
import { baseUrlOf, headerOf, queryOf } from '../http/request.js';
import { credentialRoutes } from './credential-routes.js';
import { Passwords } from './passwords.js';
import { projectRoutes } from './project-routes.js';
import { needsToken, Refusal } from './refusal.js';
import { roleRoutes } from './role-routes.js';
import { highestRole } from './roles.js';
import { type Answer, type Directory, type OpenCall, type Route, refusalOf } from './route.js';
import { IDENTITY_PATH } from './settings.js';
import { Throttle } from './throttle.js';
import { tokenRoutes } from './token-routes.js';
import { findToken } from './tokens.js';
import { userRoutes } from './user-routes.js';

/** Anyone may send a login, so it is kept small. */
export const MAX_IDENTITY_BODY_BYTES = 16 * 1024;

type Request = FastifyRequest<{ Params: Partial<OpenCall['params']> }>;

export function identityRoutes(context: ServerContext): Route[] {
  const passwords = new Passwords(context.settings.passwordRounds);
  const directory: Directory = { ...context, passwords, throttle: new Throttle(context.now) };
  return [tokenRoutes, projectRoutes, userRoutes, roleRoutes, credentialRoutes].flatMap((each) => each(directory));
}

export function mountIdentity(app: FastifyInstance, context: ServerContext): void {
  const admitted = new WeakMap<FastifyRequest, (call: OpenCall) => Promise<Answer>>();
  const recordAuthFailure = authFailureRecorder(context);

  const admit = async (request: Request, routes: readonly Route[]): Promise<(call: OpenCall) => Promise<Answer>> => {
    const route = routes.find(({ method }) => method === (request.method === 'HEAD' ? 'GET' : request.method));
    if (route?.access === 'anyone') return route.answer;
    const token = await context.store.read((db) => findToken(db, headerOf(request, 'x-auth-token'), context.now()));
    const attempt = route?.action && attemptOf(request, route.action);
    if (!token) {
      if (attempt) recordAuthFailure(attempt, needsToken());
      throw needsToken();
    }
    if (!route) throw new Refusal(405, `This path takes ${routes.map(({ method }) => method).join(', ')}.`);
    const caller = { userId: token.userId, projectId: token.projectId, role: highestRole(token.roles) };
    const recorded = <T>(work: (noted: Subject) => Promise<T>): Promise<T> =>
      attempt ? audited(context, { ...attempt, caller }, work) : work({});
    const refusal = refusalOf(route.access, token, request.params.user);
    if (refusal) return recorded(() => Promise.reject(refusal));
    return (call) => recorded((noted) => route.answer({ ...call, token, noted }));
  };

  for (const [path, routes] of groupBy(identityRoutes(context), (route) => route.path)) {
    app.all<{ Params: Request['params'] }>(`${IDENTITY_PATH}${path}`, {
      bodyLimit: MAX_IDENTITY_BODY_BYTES,
      async onRequest(request) {
        admitted.set(request, await admit(request, routes));
      },
      async handler(request, reply) {
        const answer = await admitted.get(request)?.({
          params: { user: '', project: '', role: '', id: '', ...request.params },
          query: queryOf(request),
          baseUrl: baseUrlOf(request, context),
          address: request.ip,
          subject: headerOf(request, 'x-subject-token'),
          noted: {},
          body: () => parseBody(request.body),
        });
        if (!answer) throw needsToken();
        if (answer.subject) void reply.header('x-subject-token', answer.subject);
        return reply.code(answer.status).header('cache-control', 'no-store').send(answer.body);
      },
    });
  }
}

function attemptOf(request: Request, action: string): Attempt {
  const { user, project, role, id } = request.params;
  const subject = { id: id ?? (role ? `${user}/${role}` : (user ?? project)), owner: project };
  return { requestId: request.id, action, resource: action.replace(/^\w+?_/, ''), ...subject };
}
