/**
 * oslo.messaging's messages: JSON, in a string, in a JSON envelope. Bodies hold secrets, and the errors of
 * JSON.parse quote their input, so every error here has a text of our own.
 */
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { JsonScanner, MAX_NESTING } from '../json-scanner.js';

/** What RabbitMQ 4 takes by default. It answers a larger message by closing the channel. */
export const MAX_BODY_BYTES = 16 * 1024 * 1024;
/** AMQP's limit for the name of a queue and for a routing key. */
export const MAX_NAME_BYTES = 255;
const RPC_VERSION = '1.0';
const MAX_FAILURE_CHARACTERS = 2000;

export class FormatError extends Error {
  override readonly name = 'FormatError';
}

/** The other end ran the method, or looked for it, and failed. */
export class RemoteError extends Error {
  override readonly name = 'RemoteError';
  /** The class of the remote exception, such as `NoSuchMethod`. */
  readonly type: string;

  constructor(type: string, message: string) {
    super(message);
    this.type = type;
  }
}

export interface ReturnAddress {
  readonly id: string;
  readonly queue: string;
}

export interface Request {
  readonly method: string;
  readonly args: Readonly<Record<string, unknown>>;
  /** Whether it is for version 1.0 of the default namespace, the only interface served here. */
  readonly supported: boolean;
  readonly version: string;
  /** A cast has none. */
  readonly caller: ReturnAddress | undefined;
  /** The caller gives up after so long without a heartbeat. */
  readonly monitorSeconds: number | undefined;
}

export type Reply =
  | { readonly kind: 'result'; readonly id: string; readonly result: unknown }
  | { readonly kind: 'failure'; readonly id: string; readonly error: RemoteError }
  | { readonly kind: 'heartbeat'; readonly id: string };

/** A Python caller rebuilds `module.type(...args)` if it trusts the module, and raises RemoteError otherwise. */
export interface Failure {
  readonly type: string;
  readonly module: string;
  readonly message: string;
  readonly args: readonly string[];
}

export function newId(): string {
  return randomUUID().replaceAll('-', '');
}

export function fitsName(name: string): boolean {
  return Buffer.byteLength(name) <= MAX_NAME_BYTES;
}

export function encodeRequest(method: string, args: unknown, caller?: ReturnAddress): Buffer {
  const address = caller && { _msg_id: caller.id, _reply_q: caller.queue, _timeout: null };
  return seal({ method, args: args ?? {}, version: RPC_VERSION, ...address, _unique_id: newId(), ...adminContext() });
}

export function encodeResult(id: string, result: unknown): Buffer {
  return seal({ result: result ?? null, failure: null, ending: true, _msg_id: id, _unique_id: newId() });
}

export function encodeFailure(id: string, { type, module, message, args }: Failure): Buffer {
  const text = message.slice(0, MAX_FAILURE_CHARACTERS);
  const failure = JSON.stringify({ class: type, module, message: text, tb: [], args, kwargs: {} });
  return seal({ result: null, failure, ending: true, _msg_id: id, _unique_id: newId() });
}

export function encodeHeartbeat(id: string): Buffer {
  return seal({ result: null, failure: null, ending: false, _msg_id: id, _unique_id: newId() });
}

const envelope = z.object({ 'oslo.version': z.literal('2.0'), 'oslo.message': z.string() });
const messageId = z.string().min(1).max(255);

const request = z.object({
  method: z.string().max(255),
  args: z.record(z.string(), z.unknown()).default({}),
  version: z.string().max(32).default(RPC_VERSION),
  namespace: z.string().nullish(),
  _msg_id: messageId.nullish(),
  // Without the prefix, a request could have its answer delivered to any queue, a topic's included.
  _reply_q: z.string().startsWith('reply_').refine(fitsName).nullish(),
  _timeout: z.number().nullish(),
});

const reply = z.object({
  _msg_id: messageId,
  result: z.unknown().optional(),
  failure: z.string().nullish(),
  ending: z.boolean().default(false),
});

const failure = z.object({ class: z.string().max(255), message: z.string() });

export function decodeRequest(body: Buffer): Request {
  const { method, args, version, namespace, _msg_id, _reply_q, _timeout } = read('request', request, unseal(body));
  if (_msg_id && !_reply_q) throw new FormatError('The call names no reply queue.');
  return {
    method,
    args,
    version,
    supported: /^1\.0(\.0)?$/.test(version) && (namespace ?? null) === null,
    caller: _msg_id && _reply_q ? { id: _msg_id, queue: _reply_q } : undefined,
    monitorSeconds: _timeout ?? undefined,
  };
}

export function decodeReply(body: Buffer): Reply {
  const { _msg_id: id, ...message } = read('reply', reply, unseal(body));
  if (message.failure) return { kind: 'failure', id, error: decodeFailure(message.failure) };
  return message.ending ? { kind: 'result', id, result: message.result ?? null } : { kind: 'heartbeat', id };
}

/** The traceback is left out. Even a failure that cannot be read ends its call. */
function decodeFailure(text: string): RemoteError {
  try {
    const found = read('failure', failure, text);
    return new RemoteError(found.class, found.message.slice(0, MAX_FAILURE_CHARACTERS) || found.class);
  } catch {
    return new RemoteError('Exception', 'The method failed, for a reason that could not be read.');
  }
}

export function seal(message: object): Buffer {
  const body = Buffer.from(JSON.stringify({ 'oslo.version': '2.0', 'oslo.message': toJson(message) }));
  checkSize(body);
  return body;
}

export function toJson(value: object): string {
  try {
    return JSON.stringify(value);
  } catch {
    throw new FormatError('The message cannot be written as JSON.');
  }
}

function unseal(body: Buffer): string {
  checkSize(body);
  return read('envelope', envelope, body.toString())['oslo.message'];
}

function checkSize({ length }: Buffer): void {
  if (length > MAX_BODY_BYTES) throw new FormatError(`A message of ${length} bytes is too large.`);
}

function read<T>(what: string, schema: z.ZodType<T>, text: string): T {
  const scanner = new JsonScanner();
  scanner.scan(Buffer.from(text));
  if (scanner.depth > MAX_NESTING) throw new FormatError(`The ${what} is over ${MAX_NESTING} levels deep.`);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw new FormatError(`The ${what} is not JSON.`);
  }
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  // The first step of a path is a name from the schema, never from the message.
  const field = parsed.error.issues[0]?.path[0];
  throw new FormatError(field ? `The ${what} has no valid ${String(field)}.` : `The ${what} is not an object.`);
}

const BASE_CONTEXT = {
  ...Object.fromEntries(
    [
      ...['user', 'user_id', 'user_name', 'user_domain', 'domain', 'system_scope', 'auth_token'],
      ...['project', 'project_id', 'project_name', 'project_domain', 'tenant_id', 'tenant_name'],
      ...['global_request_id', 'resource_uuid'],
    ].map((name) => [name, null]),
  ),
  is_admin_project: true,
  read_only: false,
  show_deleted: false,
};

/** Neutron's request context, as the keys that it adds to a message. */
export function packContext(known: object): object {
  const context = Object.entries({ ...BASE_CONTEXT, ...known });
  return Object.fromEntries(context.map(([name, value]) => [`_context_${name}`, value]));
}

/** A time as Python prints it. */
export function osloTime(ms: number): string {
  return new Date(ms).toISOString().replace('T', ' ').replace('Z', '000');
}

const ADMIN_CONTEXT = packContext({ is_admin: true, roles: ['reader', 'member', 'admin'], user_identity: '- - - - -' });

/** The context of a service that acts for no user. */
function adminContext(): object {
  return { ...ADMIN_CONTEXT, _context_request_id: `req-${randomUUID()}`, _context_timestamp: osloTime(Date.now()) };
}
