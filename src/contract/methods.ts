/** The messages between server and agent. Topics and the names of the stock methods are Neutron's. */
import { z } from 'zod';
import { uuid } from '../model/fields.js';
import { isReason, type Reason } from '../model/status.js';
import type { Method } from './bus.js';
import { desiredRouter } from './desired.js';

export const SERVER_TOPIC = 'ipsec_driver';

export function agentTopic(host: string): string {
  return `ipsec_agent.${host}`;
}

function method<Args, Result>(name: string, args: z.ZodType<Args>, result: z.ZodType<Result>): Method<Args, Result> {
  return { name, args, result };
}

const host = z.string().min(1).max(255);

/** Server to agent: something about this router has changed. */
export const routerChanged = method('vpnservice_updated', z.object({ router: z.object({ id: uuid }) }), z.null());

export const agentConfiguration = z.object({
  provider: z.string(),
  engine: z.string(),
  /** Where packets are encrypted. */
  esp: z.enum(['kernel', 'userspace']),
  bridge_mappings: z.record(z.string(), z.string()),
});
export type AgentConfiguration = z.output<typeof agentConfiguration>;

export const heartbeat = method('report_state', z.object({ host, configurations: agentConfiguration }), z.null());

export const listRouters = method('get_router_ids_on_host', z.object({ host }), z.array(uuid));

/** Null is evidence that the router is gone, or is another host's. */
export const fetchRouter = method('get_router_on_host', z.object({ host, router_id: uuid }), desiredRouter.nullable());

const tunnelState = z.discriminatedUnion('status', [
  z.object({ status: z.literal('ACTIVE') }),
  z.object({ status: z.literal('DOWN'), reason: z.custom<Reason>(isReason), detail: z.string().max(1024) }),
]);

const serviceReport = z.object({
  id: uuid,
  status: z.enum(['ACTIVE', 'DOWN']),
  ipsec_site_connections: z.record(uuid, tunnelState),
});
export type ServiceReport = z.output<typeof serviceReport>;

const statusReport = z.object({
  status: z.array(serviceReport),
  host,
  router_id: uuid,
  router_status: z.enum(['ACTIVE', 'ERROR']),
  epoch: z.int(),
  sequence: z.int(),
});
export type StatusReport = z.output<typeof statusReport>;

export const reportStatus = method('update_status', statusReport, z.null());
