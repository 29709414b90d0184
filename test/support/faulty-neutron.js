// An HTTP server that stands where Neutron does, and goes wrong on demand.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

const refusal = (status, type) => ({ status, body: { NeutronError: { type, message: 'Provoked.', detail: '' } } });

/** Each gets the function that carries the request out, and gives the answer; undefined is none at all. */
export const FAULTS = {
  conflict: async () => refusal(409, 'Conflict'),
  'error before the effect': async () => refusal(503, 'ServiceUnavailable'),
  'error after the effect': async (carryOut) => (await carryOut()) && refusal(500, 'HTTPInternalServerError'),
  'expired token': async () => ({ status: 401, body: { error: { code: 401 } } }),
  /** No answer, and the effect only at `finishLate()`. */
  silence: async (carryOut, front) => void front.late.push(carryOut),
};

/**
 * `answer({ method, url, headers, token, body })` gives `{ status, body }`. Set `choose(request)` to give a name of `FAULTS`.
 * With `hangUp`, silence ends the connection, which spares the wait for a timeout.
 */
export async function startFaultyNeutron(answer, { hangUp = false } = {}) {
  const front = { choose: () => undefined, late: [] };
  const server = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const sent = await text(incoming);
    const request = { method, url, headers, token: headers['x-auth-token'], body: sent ? JSON.parse(sent) : undefined };
    const carryOut = async () => answer(request);
    const reply = await (FAULTS[front.choose(request)] ?? carryOut)(carryOut, front).catch((error) =>
      refusal(502, String(error)),
    );
    if (reply) {
      outgoing.writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers });
      outgoing.end(reply.body && JSON.stringify(reply.body));
    } else if (hangUp) outgoing.writeHead(200, { 'content-length': 2 }).write('{', () => outgoing.destroy());
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return Object.assign(front, {
    url: `http://127.0.0.1:${server.address().port}`,
    async finishLate() {
      for (const carryOut of front.late.splice(0)) await carryOut();
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  });
}
