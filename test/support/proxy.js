import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/**
 * Passes TCP on to a port of loopback. `inspect(text, memory)` sees each piece that a client sends, with an object
 * that lasts as long as that connection, and gives false to swallow the piece.
 */
export async function startProxy(port, host = '127.0.0.1') {
  const proxy = { inspect: () => true };
  const sockets = new Set();
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host, noDelay: true });
    const memory = {};
    for (const [one, other] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(one.on('error', () => undefined).on('close', () => other.end()));
    }
    far.pipe(near);
    near.on('data', (piece) => proxy.inspect(piece.toString('latin1'), memory) !== false && far.write(piece));
  }).listen(0, host);
  await once(server, 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(proxy, { port: server.address().port });
}
