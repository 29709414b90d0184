/** What every path reads from a request. */
import type { FastifyRequest } from 'fastify';
import type { Cloud } from '../cloud.js';

/** Empty if there is none. */
export function headerOf(request: FastifyRequest, name: string): string {
  const value = request.headers[name];
  return typeof value === 'string' ? value : '';
}

export function queryOf(request: FastifyRequest): URLSearchParams {
  return new URLSearchParams(/\?.*/s.exec(request.url)?.[0]);
}

/** The server's root, as clients see it. */
export function baseUrlOf(request: FastifyRequest, { settings }: Cloud): string {
  return settings.publicUrl ?? `${request.protocol}://${request.host}`;
}

/** The id of the larger operation that the client says this request is part of. Any other form is ignored. */
export function globalRequestIdOf(request: FastifyRequest): string | undefined {
  return /^req-[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.exec(headerOf(request, 'x-openstack-request-id'))?.[0];
}
