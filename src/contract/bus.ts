import type { z } from 'zod';

export type Handler = (args: unknown) => Promise<unknown>;

/** Carries JSON between servers and agents. A message may be lost, repeated or late. */
export interface Bus {
  /** Rejects if the method fails, or if no answer comes in time. */
  call(topic: string, method: string, args: unknown): Promise<unknown>;
  /** Returns at once and never fails: a cast is a hint. */
  cast(topic: string, method: string, args: unknown): void;
  /** Answers the topic's messages until the returned function is called. */
  serve(topic: string, handlers: ReadonlyMap<string, Handler>): () => void;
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
): Promise<Result> {
  return method.result.parse(await bus.call(topic, method.name, args));
}

export function cast<Args>(bus: Bus, topic: string, method: Method<Args, null>, args: Args): void {
  bus.cast(topic, method.name, args);
}

/** An entry for `Bus.serve`, which hands `answer` only arguments of the right shape. */
export function handle<Args, Result>(
  method: Method<Args, Result>,
  answer: (args: Args) => Promise<Result>,
): [string, Handler] {
  return [method.name, async (args) => answer(method.args.parse(args))];
}
