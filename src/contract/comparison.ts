/**
 * How an agent and the servers find out where they differ, without sending every spec and every status.
 *
 * The list of a host's routers gives each an ETag, which a server reads cheaply and which changes with every write to
 * the router. For a router whose ETag is new to it, the agent sends the digest of the spec that it has. The server
 * answers with the digests of the true spec and of the stored status, and with the spec itself if that differs.
 *
 * Each side computes a digest from what it really holds. So a field that an agent has dropped, because it did not
 * understand it, counts as a difference, and is fetched once the agent has been upgraded.
 */
import { createHash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';
import { z } from 'zod';
import { uuid } from '../model/fields.js';
import { PROVIDERS } from '../model/network.js';
import { type GatewaySpec, writeSpec } from './gateway-spec.js';
import { method } from './method.js';
import { hostName, type StatusReport, type TunnelReport } from './report.js';

export const MAX_COMPARED = 50;

/** In each batch. A server that cannot begin with it within `wait_ms` does nothing, and answers null. */
export const batchFields = { host: hostName, wait_ms: z.number() };

/** Null where the ETag would not show every change, so that the router must be compared each time. */
const etag = z.string().nullable();

/** By router id. */
export const etagList = z.object({ etags: z.record(uuid, etag) });
export type EtagList = z.output<typeof etagList>;

const compared = z.discriminatedUnion('kind', [
  /** The spec could not be built. A fetch tells why. */
  z.object({ kind: z.literal('failed') }),
  /** The host is to run nothing for the router. */
  z.object({ kind: z.literal('absent'), etag }),
  z.object({
    kind: z.literal('present'),
    etag,
    spec_digest: z.string(),
    /** Null if the server needs a report, whatever that says. */
    status_digest: z.string().nullable(),
    revision: z.int(),
    report_sequence: z.int(),
    /** Only if the agent's digest differs. It is parsed apart, so that one that cannot be read spoils no other. */
    spec: z.unknown().optional(),
  }),
]);
export type Compared = z.output<typeof compared>;

/**
 * On `BATCH_TOPIC`. `digests` has the digest of each router's spec, or null if the agent has none. To bound its work, a
 * server may answer for only some of them, but always for at least one. The agent asks again for the rest.
 */
export const compareRouters = method(
  'compare_routers',
  z.object({
    ...batchFields,
    provider: z.enum(PROVIDERS),
    spec_version: z.int(),
    digests: z.record(uuid, z.string().nullable()).refine((each) => Object.keys(each).length <= MAX_COMPARED),
  }),
  z.record(uuid, compared).nullable(),
);

/** The order of an object's keys does not count. */
export function digestOf(value: object): string {
  return createHash('sha256').update(stringify(value)).digest('base64url').slice(0, 22);
}

/** The spec as it is sent, without the two counters that change although nothing has to be applied. */
export function withoutCounters(spec: GatewaySpec): object {
  return { ...writeSpec(spec), revision: 0, report_sequence: 0 };
}

export function specDigest(spec: GatewaySpec): string {
  return digestOf(withoutCounters(spec));
}

/** What a server keeps of a host's reports on one gateway. */
export interface GatewayStatus extends Pick<StatusReport, 'epoch' | 'router_status' | 'twin'> {
  /** Set for the backup of an HA router, whose word on the router and its tunnels does not count. */
  readonly standby: boolean;
  /** By id. */
  readonly connections: readonly (readonly [string, TunnelReport])[];
}

export function statusDigest({ epoch, twin, standby, router_status, connections }: GatewayStatus): string {
  const states = connections.map(([id, state]) => {
    const why = state.status === 'DOWN' ? [state.reason, state.detail] : [];
    return [id, [state.generation ?? null, ...why]];
  });
  const running = !standby && [router_status, Object.fromEntries(states)];
  return digestOf([epoch, twin?.state ?? null, twin?.linked ?? false, running]);
}
