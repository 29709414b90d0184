/** What can be learnt of one connection. Durations are in seconds, and times are ISO 8601. */
import { z } from 'zod';
import { bgpSession } from './bgp.js';
import { redundancy } from './redundancy.js';
import { STATUSES } from './status.js';

const count = z.number().min(0);
const shortText = z.string().max(200);
const time = z.string().max(40);

export const traffic = z.object({ packets_in: count, packets_out: count, bytes_in: count, bytes_out: count });
export type Traffic = z.output<typeof traffic>;

export const NO_TRAFFIC: Traffic = { packets_in: 0, packets_out: 0, bytes_in: 0, bytes_out: 0 };

/** The daemon's names for the algorithms. Null where the SA has none: the first child SA of IKEv2 has no group. */
const negotiated = {
  encryption: shortText.nullable(),
  hash: shortText.nullable(),
  group: shortText.nullable(),
  rekey_in: count.nullable(),
};

const ikeSa = z.object({
  id: shortText,
  version: z.enum(['v1', 'v2']),
  local_address: shortText,
  peer_address: shortText,
  ...negotiated,
  /** Null without one. An older agent sends neither this nor `ppk`. */
  additional_key_exchange: shortText.nullable().default(null),
  ppk: z.boolean().default(false),
  nat_detected: z.boolean(),
  /** Empty also where the daemon does not say which end it is. */
  behind_nat: z.array(z.enum(['gateway', 'peer'])),
});
export type IkeSaView = z.output<typeof ikeSa>;

const childSa = z.object({
  spi_in: shortText,
  spi_out: shortText,
  local_cidrs: z.array(shortText),
  peer_cidrs: z.array(shortText),
  ...negotiated,
});
export type ChildSaView = z.output<typeof childSa>;

/** `partial` is a pair whose SAs the peer has narrowed. An agent reports it as `up`, and the server tells the two apart. */
const pair = z.object({ local: shortText, peer: shortText, state: z.enum(['up', 'partial', 'down']) });
export type PairView = z.output<typeof pair>;

/** The kinds that this release's agent records. */
const EVENT_KINDS = [
  'found',
  'attempt',
  'reset',
  'status',
  'ike_up',
  'ike_replaced',
  'ike_down',
  'child_up',
  'child_replaced',
  'child_down',
  'rekey_refused',
  'bgp_up',
  'bgp_down',
] as const;

const event = z.object({
  at: time,
  kind: shortText.describe(`One of ${EVENT_KINDS.join(', ')}. A newer agent may send others.`),
  message: z.string().max(2048),
  /** How often it has happened in a row; `at` is the last time. */
  count,
});
export type TunnelEvent = z.output<typeof event> & { kind: (typeof EVENT_KINDS)[number] };

const sample = traffic.extend({ at: time });
export type Sample = z.output<typeof sample>;

/** Something that keeps traffic out of the tunnel, or soon will, whatever the status. */
const warning = z.object({
  /** For programs. More may be added. */
  code: shortText,
  message: z.string(),
});
export type Warning = z.output<typeof warning>;

const certificate = z.object({
  role: z.enum(['local', 'local_ca', 'peer', 'peer_ca']),
  subject: z.string(),
  issuer: z.string(),
  serial: z.string(),
  not_after: time,
});
export type CertificateView = z.output<typeof certificate>;

const bandwidth = z.object({
  limit_mbps: count.describe(
    "The limit in force, in Mbit/s for each direction: the connection's own or the operator's ceiling, whichever is lower.",
  ),
  dropped_in: count.describe('The packets from the peer that the limit has dropped. packets_in includes them.'),
  dropped_out: count.describe('The packets to the peer that the limit has dropped.'),
});

/** What the agent knows. An older one lacks the fields that have defaults. */
export const inspection = traffic.extend({
  observed_at: time,
  counted_since: time,
  engine: shortText.nullable(),
  ike_sas: z.array(ikeSa),
  child_sas: z.array(childSa),
  pairs: z.array(pair),
  events: z.array(event),
  traffic_history: z.array(sample),
  /** Which key the IKE SA was authenticated with. Null while there is none, and with certificates. */
  key_in_use: z.enum(['psk', 'next_psk']).nullable().default(null),
  /** The gateway's chain, and the peer's while its SA is up and the daemon shows it. Until then, all of `peer_ca`. */
  certificates: z.array(certificate).default([]),
  /** Whether the connection is up while one with a lower `priority` carries some or all of its pairs. */
  standby: z.boolean().default(false),
  /** Null for a connection without BGP, and while the gateway does not run its session. */
  bgp: bgpSession.nullable().default(null),
  bandwidth: bandwidth
    .nullable()
    .default(null)
    .describe(
      'Null unless the gateway applies a limit. The counts start again when the connection has neither a limit nor a ceiling, when it is disabled, or when the router moves.',
    ),
  warnings: z.array(warning).default([]),
});
export type Inspection = z.output<typeof inspection>;

/** The values of `source`, which says whether the agent could be asked, each with its message for the tenant. */
export const SOURCE_DETAILS = {
  live: 'The agent has just looked at the IKE daemon.',
  stale: 'The agent answers, but the IKE daemon is slow; this is what it saw at observed_at.',
  not_received: 'The agent has not got the connection yet; tell the operator if this lasts.',
  electing: 'The two hosts of the router are choosing which of them runs the tunnel.',
  unscheduled: 'No host is available to run the router; tell the operator.',
  agent_unreachable: 'The agent of the router does not answer, though its tunnels may be running; tell the operator.',
  stock_agent: 'The host of the router runs a stock agent, which tells nothing but the status.',
} as const;
export type Source = keyof typeof SOURCE_DETAILS;

const step = z.object({
  name: shortText,
  title: shortText,
  outcome: z.enum(['ok', 'waiting', 'warning', 'failed', 'unchecked']),
  reason: shortText.nullable(),
  /** What is wrong and what to do about it. */
  advice: z.string().nullable(),
});
export type Step = z.output<typeof step>;

const countOrNull = count.nullable();

/** The API's answer. If the agent did not answer, counters and times are null and lists are empty. */
export const diagnostics = inspection
  .extend({
    connection_id: z.string(),
    status: z.enum(STATUSES),
    status_reason: z.string().nullable(),
    status_detail: z.string().nullable(),
    /** As on the connection. An older server sends neither. */
    generation: z.int().nullable().default(null),
    observed_generation: z.int().nullable().default(null),
    source: z.enum(Object.keys(SOURCE_DETAILS) as [Source]),
    source_detail: z.string(),
    observed_at: time.nullable(),
    counted_since: time.nullable(),
    packets_in: countOrNull,
    packets_out: countOrNull,
    bytes_in: countOrNull,
    bytes_out: countOrNull,
    /** The secret fields of the connection that have a value, for who may not or need not read them. */
    keys_set: z.array(z.string()).default([]),
    bandwidth_ceiling_mbps: z
      .int()
      .nullable()
      .default(null)
      .describe(
        "The operator's ceiling on the connection's bandwidth, in Mbit/s for each direction. Null if there is none.",
      ),
    last_failure: z.object({ at: time, reason: z.string(), detail: z.string().nullable() }).nullable(),
    steps: z.array(step),
    /** Null unless the service has two gateways. */
    redundancy: redundancy.nullable().default(null),
  })
  .meta({ title: 'diagnostics' });
export type Diagnostics = z.output<typeof diagnostics>;
