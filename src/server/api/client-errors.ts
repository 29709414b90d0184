/** Answers what Node's HTTP parser refuses, before there is a request to reply to. */
import { maxHeaderSize, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { codeOf } from '../../runtime/failure.js';

const REFUSALS: Readonly<Record<string, readonly [number, string]>> = {
  HPE_HEADER_OVERFLOW: [431, `The URL and the headers together are over ${maxHeaderSize} bytes.`],
  ERR_HTTP_REQUEST_TIMEOUT: [408, 'The request took too long to arrive.'],
};

export function refuseClient(error: Error, socket: Socket): void {
  const [status, message] = REFUSALS[codeOf(error) ?? ''] ?? [400, 'The request is not valid HTTP.'];
  const title = STATUS_CODES[status] ?? '';
  const body = JSON.stringify({ NeutronError: { type: `HTTP${title.replaceAll(' ', '')}`, message, detail: '' } });
  const head = `HTTP/1.1 ${status} ${title}\r\nContent-Type: application/json\r\nContent-Length: ${body.length}`;
  if (socket.writable) socket.write(`${head}\r\nConnection: close\r\n\r\n${body}`);
  socket.destroy();
}
