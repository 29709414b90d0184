import { closeSync, openSync } from 'node:fs';
import { connect, isIP, type Socket } from 'node:net';
import { basename, dirname } from 'node:path';
import { connect as connectTls, type SecureContext } from 'node:tls';
import type { Remote } from './remote.js';

const MAX_SOCKET_PATH_BYTES = 107;

/** A socket that is connecting. What is written to it waits until the server is reached and, with TLS, verified. */
export function dial(remote: Remote, secureContext: SecureContext | undefined): Socket {
  if (remote.kind === 'unix') return dialPath(remote.path);
  const { host, port } = remote;
  if (remote.kind === 'tcp') return connect({ host, port, noDelay: true });
  // Certificates from ovs-pki name no host. As in OVS, a signature by the CA is the whole proof.
  const checkServerIdentity = (): undefined => undefined;
  const socket = connectTls({ host, port, secureContext, rejectUnauthorized: true, checkServerIdentity });
  socket.setNoDelay(true);
  socket.cork();
  return socket.once('secureConnect', () => socket.uncork());
}

/**
 * Ends a socket whose host has not accepted the connection in time. The host's kernel does that even while the server
 * is busy, so the limit can be short. It starts once the name is resolved.
 */
export function limitConnect(socket: Socket, remote: Remote, timeoutMs: number): Socket {
  if (remote.kind === 'unix') return socket;
  const giveUp = (): void => {
    if (socket.connecting) socket.destroy(new Error(`The host did not answer within ${timeoutMs / 1000} s.`));
  };
  // After this process has stalled, timers run before sockets are read.
  const start = (): void => void setTimeout(() => setImmediate(giveUp), timeoutMs).unref();
  if (isIP(remote.host)) start();
  else socket.once('lookup', start);
  return socket;
}

function dialPath(path: string): Socket {
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return connect({ path });
  const folder = openSync(dirname(path), 'r');
  return connect({ path: `/proc/self/fd/${folder}/${basename(path)}` }).once('close', () => closeSync(folder));
}
