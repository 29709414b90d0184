// Stands in for a charon that cannot be installed: it answers an agent's first questions over vici, and runs no tunnel.
import { createServer } from 'node:net';
import { Framer } from '../../dist/wire/vici/framing.js';
import { decodeMessage, encodeMessage, Reader } from '../../dist/wire/vici/message.js';

const CMD_RESPONSE = 1;

export function serve({ version, plugins, algorithms, ikeVersions }) {
  const loaded = {};
  const commands = {
    version: () => ({ daemon: 'charon', version }),
    stats: () => ({ plugins }),
    'get-algorithms': () => algorithms,
    'load-conn': (connections) => Object.assign(loaded, connections) && { success: 'yes' },
    initiate: ({ ike }) =>
      ikeVersions.includes(loaded[ike].version)
        ? { success: 'yes' }
        : { success: 'no', errmsg: `establishing IKE_SA '${ike}' failed` },
  };
  createServer((socket) => {
    const framer = new Framer();
    socket.on('data', (chunk) => {
      for (const packet of framer.read(chunk)) {
        const request = new Reader(packet.subarray(1));
        const body = encodeMessage(commands[request.sized(1)](decodeMessage(request)));
        const answer = Buffer.concat([Buffer.of(0, 0, 0, 0, CMD_RESPONSE), body]);
        answer.writeUInt32BE(answer.length - 4);
        socket.write(answer);
      }
    });
  }).listen('/run/charon.vici');
}
