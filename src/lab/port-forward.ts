/** Lets a browser outside a sandbox reach the API inside. A socket in the file system is all that both can see. */
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type NetConnectOpts, type Server } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';

export interface PortForward {
  readonly socketPath: string;
  /** On the loopback interface outside the sandbox. */
  readonly port: number;
}

/** Runs outside the sandbox, and relays a TCP port to the socket until the process exits. */
export async function listenOutside(): Promise<PortForward> {
  // Not the user's folder for temporary files, which may be below /run, or too long for a socket.
  const folder = mkdtempSync('/tmp/culvert-door-');
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  const socketPath = join(folder, 'api');
  const server = relayTo({ path: socketPath }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { socketPath, port: (server.address() as AddressInfo).port };
}

/** Runs inside the sandbox, and relays the socket to the API. */
export async function listenInside({ socketPath }: PortForward, apiUrl: string): Promise<void> {
  const { hostname: host, port } = new URL(apiUrl);
  await once(relayTo({ host, port: Number(port) }).listen(socketPath), 'listening');
}

function relayTo(target: NetConnectOpts): Server {
  return createServer({ allowHalfOpen: true }, (client) => {
    pipeline(client, connect({ ...target, allowHalfOpen: true }), client, () => client.destroy());
  });
}
