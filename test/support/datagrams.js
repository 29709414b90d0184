// UDP between namespaces, for what ping cannot show: ICMP errors as a socket gets them, and datagrams of every size.
import { start } from './culvert.js';

const node = (namespace, script) => start('ip', ['netns', 'exec', namespace, process.execPath, '-e', script]);
const socketFor = (address) => `dgram.createSocket('udp${address.includes(':') ? 6 : 4}')`;

/**
 * Sends `count` datagrams to a closed port, and gives how many were refused. The kernel tells a socket only if the
 * error's checksum is right and it quotes the socket's own addresses and ports. Each has another checksum.
 */
export async function refusals(from, address, count) {
  const script = `(async () => {
    let refused = 0;
    for (; refused < ${count}; refused++) {
      const socket = ${socketFor(address)};
      socket.connect(9, '${address}', () => socket.send(crypto.randomBytes(refused)));
      if (!(await events.once(socket, 'error', { signal: AbortSignal.timeout(20000) }).catch(() => undefined))) break;
      socket.close();
    }
    console.log(refused);
    process.exit();
  })()`;
  return Number((await node(from, script).done).stdout);
}

/** Echoes the length of each datagram until `stop`. */
export async function startEcho(namespace, address) {
  const script = `const socket = ${socketFor(address)};
    socket.on('message', (bytes, { port, address }) => socket.send(String(bytes.length), port, address));
    socket.bind(7, () => console.log('listening'));`;
  const { child, says, done } = node(namespace, script);
  await says(/listening/);
  return {
    async stop() {
      child.kill();
      await done;
    },
  };
}

/** Sends an echo a datagram of each size, again if need be. Gives the first size that never arrives, if there is one. */
export async function firstLostSize(from, address, smallest, largest) {
  const script = `(async () => {
    const socket = ${socketFor(address)};
    let arrived = 0;
    socket.on('error', () => {}).on('message', (text) => socket.emit(String((arrived = Number(text)))));
    for (let size = ${smallest}; size <= ${largest}; size++) {
      for (let tries = 0; arrived !== size; tries++) {
        if (tries === 20) process.exit(console.log(size));
        socket.send(Buffer.alloc(size), 7, '${address}');
        await events.once(socket, String(size), { signal: AbortSignal.timeout(250) }).catch(() => {});
      }
    }
    process.exit();
  })()`;
  const { stdout, stderr, status } = await node(from, script).done;
  if (status !== 0) throw new Error(stderr);
  return Number(stdout) || undefined;
}

/** What one ping prints, with these options. */
export async function pingOutput(from, address, ...options) {
  const { stdout, stderr } = await start('ip', ['netns', 'exec', from, 'ping', '-nc1', '-W2', ...options, address])
    .done;
  return stdout + stderr;
}
