/** One HTTP exchange. Node's `fetch` cannot be given a CA or a client certificate. */
import { once } from 'node:events';
import { type IncomingHttpHeaders, type IncomingMessage, request as plainRequest } from 'node:http';
import { request as secureRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { codeOf, messageOf } from '../runtime/failure.js';

/** How to reach a service. Certificates and keys are PEM text. */
export interface Transport {
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly insecure?: boolean;
  readonly timeoutMs?: number;
}

export interface HttpRequest {
  readonly method: string;
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent as JSON. */
  readonly body?: object | undefined;
}

export interface HttpAnswer {
  readonly ok: boolean;
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly text: string;
}

/** No answer came. A request that changes something may have done so all the same. */
export class Unreachable extends Error {
  override readonly name = 'Unreachable';
}

/** A service has answered with an error. */
export class Refused extends Error {
  override readonly name = 'Refused';
  readonly status: number;
  /** The `NeutronError.type`; empty if there is none. */
  readonly type: string;

  constructor(request: string, status: number, body: string) {
    super(`${request} answered ${status}: ${body}`);
    this.status = status;
    this.type = /"type": ?"(\w+)"/.exec(body)?.[1] ?? '';
  }
}

export async function exchange(wish: HttpRequest, transport: Transport = {}): Promise<HttpAnswer> {
  const { method, url, headers, body } = wish;
  const { ca, cert, key, insecure, timeoutMs = 60_000 } = transport;
  const target = new URL(url);
  const payload = body && Buffer.from(JSON.stringify(body));
  const signal = AbortSignal.timeout(timeoutMs);
  const request = (target.protocol === 'https:' ? secureRequest : plainRequest)(target, {
    method,
    headers: {
      accept: 'application/json',
      ...(payload && { 'content-type': 'application/json', 'content-length': payload.length }),
      ...headers,
    },
    ca,
    cert,
    key,
    rejectUnauthorized: !insecure,
    signal,
  });
  // A failure after the headers also ends the body, which is where it is reported.
  request.on('error', () => undefined).end(payload);
  try {
    const response: IncomingMessage = (await once(request, 'response'))[0];
    const status = response.statusCode ?? 0;
    return { ok: status >= 200 && status < 300, status, headers: response.headers, text: await text(response) };
  } catch (error) {
    // The other end may close an idle connection just as it is used again.
    if (method === 'GET' && request.reusedSocket && codeOf(error) === 'ECONNRESET' && !signal.aborted) {
      return exchange(wish, transport);
    }
    const why = signal.aborted ? `no answer in ${timeoutMs / 1000} s` : messageOf(error) || codeOf(error);
    throw new Unreachable(`Cannot reach ${target.origin}: ${why}.`);
  }
}
