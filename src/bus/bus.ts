import { type Method, parse } from '../contract/method.js';

export const CALL_TIMEOUT_MS = 60_000;

/** What it throws reaches the log and the caller, so the message must quote no secret. */
export type Handler = (args: unknown) => Promise<unknown>;

/** Carries JSON between servers and agents. A message may be lost, repeated or late. */
export interface Bus {
  /** Whether messages can be sent, and those of every served topic are being received. */
  readonly connected: boolean;
  /** Rejects if the method fails, if no answer comes in time, and at once if the bus is or gets cut off. */
  call(topic: string, method: string, args: unknown, timeoutMs?: number): Promise<unknown>;
  /** Returns at once and never fails: a cast may be lost, so nothing may depend on it alone. */
  cast(topic: string, method: string, args: unknown): void;
  /** Answers the topic's messages until the returned function is called. */
  serve(topic: string, handlers: ReadonlyMap<string, Handler>): () => void;
  /** Calls `listener` each time the bus has connected anew. Messages may have been lost before. */
  onConnect(listener: () => void): void;
  /** Gives pending casts a moment to leave, rejects pending calls, and leaves no timer or socket. */
  close(): Promise<void>;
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

/** `bus`, with some of its methods replaced. */
export function overrideBus(bus: Bus, overrides: Partial<Pick<Bus, 'call' | 'onConnect'>>): Bus {
  return {
    get connected() {
      return bus.connected;
    },
    call: bus.call.bind(bus),
    cast: bus.cast.bind(bus),
    serve: bus.serve.bind(bus),
    onConnect: bus.onConnect.bind(bus),
    close: bus.close.bind(bus),
    ...overrides,
  };
}
