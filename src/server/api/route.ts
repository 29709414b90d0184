/** An operation is declared once: what answers it, what the OpenAPI document says, and what the audit log calls it. */
import { z } from 'zod';
import { ApiError } from '../../model/errors.js';
import { type Attributes, isAttributes, parseInput } from '../../model/input.js';
import { audited, type KeysShown, recordKeyRead, type Subject } from '../audit/audit.js';
import type { ServerContext } from '../core/context.js';
import { type Call, type Endpoint, METHODS, unwrap } from '../http/endpoint.js';

const MAX_QUERY_PARAMETERS = 1000;

export interface Body<T = unknown> {
  /** The key that wraps the attributes, if one does. */
  readonly key?: string;
  readonly schema: z.ZodType<T>;
  /** The values of what may be left out although `schema` wants it. */
  readonly defaults?: Attributes;
}

export interface Operation {
  /** Unique, and in the style of Neutron's policy rules: `create_ikepolicy`. */
  readonly action: string;
  readonly summary: string;
  readonly query?: Readonly<Record<string, z.ZodType>>;
  readonly headers?: Readonly<Record<string, z.ZodType>>;
  readonly body?: Body;
  /** Absent where the answer has no body. */
  readonly answer?: z.ZodType;
  run(call: Call, subject: Subject, auditKeys: AuditKeys): Promise<unknown>;
}

/** An operation calls this before it gives out keys: once, or for each part of a list that is sent in parts. */
export type AuditKeys = (keysShown: readonly KeysShown[]) => void;

export type Route = Pick<Endpoint, 'path' | 'coalesce' | 'longPoll' | 'agentMs'> & { readonly resource: string } & {
  readonly [Method in (typeof METHODS)[number]]?: Operation;
};

export function attributesOf(call: Call, { key }: Body): Attributes {
  return key === undefined ? call.body() : unwrap(call.body(), key);
}

export function inputOf<T>(call: Call, body: Body<T>): T {
  return parseInput(body.schema, attributesOf(call, body));
}

export function endpointOf(context: ServerContext, route: Route): Endpoint {
  const handlers = METHODS.flatMap((method) => {
    const operation = route[method];
    if (!operation) return [];
    const { action, body } = operation;
    const run = async (call: Call, subject: Subject, auditKeys: AuditKeys): Promise<unknown> => {
      if (call.query.size > MAX_QUERY_PARAMETERS) {
        throw new ApiError('HTTPBadRequest', `The query has more than ${MAX_QUERY_PARAMETERS} parameters.`);
      }
      return operation.run(body ? recordingFields(call, body, subject) : call, subject, auditKeys);
    };
    const handle = (call: Call): Promise<unknown> => {
      const { requestId, address, caller } = call;
      const attempt = { requestId, address, caller, action, resource: route.resource, id: call.innerId || call.id };
      if (method === 'GET') return run(call, {}, (keysShown) => recordKeyRead(context, attempt, keysShown));
      return audited(context, attempt, (subject) =>
        run(call, subject, (keysShown) => Object.assign(subject, { keysShown })),
      );
    };
    return [[method, handle] as const];
  });
  const changes = METHODS.flatMap((method) =>
    method !== 'GET' && route[method] ? [[method, { action: route[method].action, resource: route.resource }]] : [],
  );
  return {
    path: route.path,
    coalesce: route.coalesce,
    longPoll: route.longPoll,
    agentMs: route.agentMs,
    changes: Object.fromEntries(changes),
    ...Object.fromEntries(handlers),
  };
}

/**
 * Records the fields of the body for the audit log. It takes only declared fields, as any other name is the client's
 * own text.
 */
function recordingFields(call: Call, { key, schema }: Body, subject: Subject): Call {
  const declared = schema instanceof z.ZodObject ? Object.keys(schema.shape) : [];
  return {
    ...call,
    body() {
      const body = call.body();
      const sent = key === undefined ? body : body[key];
      if (isAttributes(sent)) subject.fields ??= declared.filter((field) => Object.hasOwn(sent, field));
      return body;
    },
  };
}
