/**
 * Closes a client's connection if the API worker that it was handed to dies before accepting it.
 *
 * Node's cluster module accepts each connection in the main process, sends it to a worker, and keeps its own copy open
 * until the worker replies. If the worker dies first, that copy is never closed, and the client waits for ever.
 *
 * Node has no public way to reach the copy, so this watches the module's own messages. `test/e2e/api-workers.test.ts`
 * fails if they change.
 */
import type { ChildProcess } from 'node:child_process';
import { z } from 'zod';

const handoff = z.object({ act: z.literal('newconn'), seq: z.number() });
const reply = z.object({ ack: z.number() });

export function closeUnacceptedOnExit(worker: ChildProcess): void {
  const unaccepted = new Map<number, unknown>();
  const { send } = worker;
  worker.send = (message: unknown, ...rest: unknown[]): boolean => {
    const [handle] = rest;
    const sent = handoff.safeParse(message).data;
    if (sent) unaccepted.set(sent.seq, handle);
    return Reflect.apply(send, worker, [message, ...rest]);
  };
  worker.on('internalMessage', (message: unknown) => {
    const replied = reply.safeParse(message).data;
    if (replied) unaccepted.delete(replied.ack);
  });
  // After `exit`, Node may still hand the worker a connection. `close` also waits for the end of the IPC channel.
  worker.once('close', () => {
    for (const handle of unaccepted.values()) if (isClosable(handle)) handle.close();
  });
}

function isClosable(handle: unknown): handle is { close(): void } {
  return typeof handle === 'object' && handle !== null && 'close' in handle && typeof handle.close === 'function';
}
