// A process in one namespace. It sends the UDP flows that its parent names, and tells it what arrives.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';

const [{ port, everyMs, flows }] = await once(process, 'message');
const arrivals = [];

const listener = createSocket('udp4').on('message', (data, { address }) => {
  const [flow, sentAt] = JSON.parse(data);
  arrivals.push({ flow, sentAt, arrivedAt: Date.now(), source: address });
});
await once(listener.bind(port), 'listening');

const senders = flows.map((flow) => ({ ...flow, socket: createSocket('udp4').bind(flow.sourcePort, flow.source) }));
setInterval(() => {
  for (const { id, socket, destination } of senders) {
    // A packet that cannot be sent is one that does not arrive.
    socket.send(JSON.stringify([id, Date.now()]), port, destination, () => undefined);
  }
}, everyMs);

process.on('message', () => process.send(arrivals.splice(0))).on('disconnect', () => process.exit());
process.send([]);
