import type { Cloud } from '../cloud.js';
import { checkAuditLog } from '../sharing/audit.js';
import { agentRoutes } from './agents.js';
import { connectionActions } from './connection-actions.js';
import { discoveryRoutes } from './discovery.js';
import type { Endpoint } from './endpoint.js';
import { flavorRoutes } from './flavors.js';
import { withOpenApi } from './openapi.js';
import { quotaRoutes } from './quotas.js';
import { resourceRoutes } from './resources.js';
import { endpointOf } from './route.js';

/** Everything below `/v2.0`. */
export function allEndpoints(cloud: Cloud): Endpoint[] {
  checkAuditLog(cloud);
  const routes = [
    ...discoveryRoutes(cloud.core !== undefined),
    ...flavorRoutes(cloud.settings.engines),
    ...resourceRoutes(cloud),
    ...connectionActions(cloud),
    ...agentRoutes(cloud),
    ...quotaRoutes(cloud),
  ];
  return withOpenApi(routes).map((route) => endpointOf(cloud, route));
}
