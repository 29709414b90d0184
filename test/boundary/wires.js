// Sees and sends raw frames on the lab's bridges. Node has no packet sockets, so each bridge gets a VXLAN port.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { ip } from '../../dist/linux/ip.js';

const [HERE, THERE, PORT] = ['100.127.9.1', '100.127.9.2', 4789];

export class Wires {
  #socket = createSocket({ type: 'udp4', recvBufferSize: 4 << 20 });
  #links;

  /** `bridges` are by link. They become hubs, so `onFrame(link, frame)` gets every frame but our own. */
  async open(topology, bridges, onFrame) {
    this.#links = Object.keys(bridges);
    await topology.addBridges(['br-taps']);
    // The kernel would not send VXLAN to an address of its own namespace.
    await topology.addHost('taps', [{ bridge: 'br-taps', addresses: [`${THERE}/24`] }]);
    const vxlan = (id) => ['type', 'vxlan', 'id', id, 'remote', HERE, 'dstport', PORT, 'nolearning'];
    await ip(
      'taps',
      this.#links.map((_, id) => ['link', 'add', `wire${id}`, 'netns', process.pid, 'mtu', 1500, ...vxlan(id)]),
    );
    await ip(undefined, [
      ['address', 'add', `${HERE}/24`, 'dev', 'br-taps'],
      ...Object.values(bridges).flatMap((bridge, id) => [
        ['link', 'set', bridge, 'type', 'bridge', 'ageing_time', 0],
        ['link', 'set', `wire${id}`, 'master', bridge, 'up'],
      ]),
    ]);
    this.#socket.on('message', (bytes) => onFrame(this.#links[bytes[6]], bytes.subarray(8))).bind(PORT, HERE);
    await once(this.#socket, 'listening');
    return this;
  }

  send(link, frame) {
    this.#socket.send([Buffer.from([8, 0, 0, 0, 0, 0, this.#links.indexOf(link), 0]), frame], PORT, THERE);
  }

  /** How many frames there was no room for. Any of them could have been a leak. */
  get missed() {
    const socket = readFileSync('/proc/net/udp', 'utf8')
      .split('\n')
      .find((line) => line.includes(`:${PORT.toString(16).toUpperCase()} `));
    return Number(socket.trim().split(/\s+/).at(-1));
  }

  close() {
    this.#socket.close();
  }
}
