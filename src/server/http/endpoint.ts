import type { Caller } from '../../model/caller.js';
import { ApiError } from '../../model/errors.js';
import { type Attributes, isAttributes } from '../../model/input.js';

export const METHODS = ['GET', 'POST', 'PUT', 'DELETE'] as const;

export const SUCCESS = { GET: 200, POST: 201, PUT: 200, DELETE: 204 } as const;

/** Runs `work` within the fair share of the caller's project; see `shares.ts`. `extraMs` is charged on top. */
export type InTurn = <T>(work: () => Promise<T>, extraMs?: number) => Promise<T>;

export interface Call {
  readonly caller: Caller;
  readonly requestId: string;
  /** The client's IP address. */
  readonly address: string | undefined;
  /** Empty if the request has none. */
  readonly idempotencyKey: string;
  /** The `:id` of the path. */
  readonly id: string;
  /** The `:innerId` of a path that has two. */
  readonly innerId: string;
  readonly query: URLSearchParams;
  /** The server's root, as the client reached it. */
  readonly baseUrl: string;
  /** The JSON object of the body; refuses the request if there is none. */
  body(): Attributes;
  /** Whether the client has gone away. */
  readonly isAbandoned: () => boolean;
  /** For work outside the handler's own turn: after it has returned a stream, or in a long poll. */
  readonly inTurn: InTurn;
}

/** What a path below `/v2.0` answers. POST gives 201 and DELETE 204. Every one needs a token. */
export type Endpoint = {
  readonly path: string;
  /** Holds a request for a moment, so that it shares the look-up of its token with others. */
  readonly coalesce?: () => Promise<void> | undefined;
  /** A long poll counts for its project's rate, but not as an open request. Its handler calls `inTurn` itself. */
  readonly longPoll?: boolean | undefined;
  /** The processor time that a request is taken to cost an agent. */
  readonly agentMs?: number | undefined;
  /** What the audit log calls each method that changes something. */
  readonly changes?: Readonly<Record<string, { readonly action: string; readonly resource: string }>>;
} & {
  readonly [Method in (typeof METHODS)[number]]?: (call: Call) => Promise<unknown>;
};

/** The object that a body wraps in `key`. */
export function unwrap(body: Attributes, key: string): Attributes {
  const inner = body[key];
  if (isAttributes(inner)) return inner;
  throw new ApiError('HTTPBadRequest', `The body must be {"${key}": {...}}, with one object.`);
}
