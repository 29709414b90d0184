import type { z } from 'zod';

export const CALL_TIMEOUT_MS = 60_000;

/** What it throws reaches the log and the caller, so the message must quote no secret. */
export type Handler = (args: unknown) => Promise<unknown>;

/** Carries JSON between servers and agents. A message may be lost, repeated or late. */
export interface Bus {
  /** Whether messages can be sent, and those of every served topic are being received. */
  readonly connected: boolean;
  /** Rejects if the method fails, if no answer comes in time, and at once if the bus is or gets cut off. */
  call(topic: string, method: string, args: unknown, timeoutMs?: number): Promise<unknown>;
  /** Returns at once and never fails: a cast is a hint. */
  cast(topic: string, method: string, args: unknown): void;
  /** Answers the topic's messages until the returned function is called. */
  serve(topic: string, handlers: ReadonlyMap<string, Handler>): () => void;
  /** Calls `listener` each time the bus has connected anew. Messages may have been lost before. */
  onConnect(listener: () => void): void;
  /** Gives pending casts a moment to leave, rejects pending calls, and leaves no timer or socket. */
  close(): Promise<void>;
}

export interface Method<Args, Result> {
  readonly name: string;
  readonly args: z.ZodType<Args>;
  readonly result: z.ZodType<Result>;
}

export async function call<Args, Result>(
  bus: Bus,
  topic: string,
  method: Method<Args, Result>,
  args: Args,
  timeoutMs?: number,
): Promise<Result> {
  return parse(`answer to ${method.name}`, method.result, await bus.call(topic, method.name, args, timeoutMs));
}

export function cast<Args>(bus: Bus, topic: string, method: Method<Args, null>, args: Args): void {
  bus.cast(topic, method.name, args);
}

/** An entry for `Bus.serve`, which hands `answer` only arguments of the right shape. */
export function handle<Args, Result>(
  method: Method<Args, Result>,
  answer: (args: Args) => Promise<Result>,
): [string, Handler] {
  return [method.name, async (args) => answer(parse(`arguments of ${method.name}`, method.args, args))];
}

/** Says where a value is wrong and never what it is: zod's own texts may quote it, and it may be a key. */
export function parse<T>(what: string, schema: z.ZodType<T>, value: unknown): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.slice(0, 3).map(({ code, path }) => {
    const place = (code === 'invalid_key' ? path.slice(0, -1) : path).map(String).join('.');
    return place ? `${code} at ${place}` : code;
  });
  throw new Error(`Could not read the ${what}: ${faults.join(', ')}.`);
}
