import type { Cloud } from '../cloud.js';
import { agentEndpoints } from './agents.js';
import { discoveryEndpoints } from './discovery.js';
import type { Endpoint } from './endpoint.js';
import { resourceEndpoints } from './resources.js';

/** Everything below `/v2.0`. */
export function allEndpoints(cloud: Cloud): Endpoint[] {
  return [...discoveryEndpoints(), ...resourceEndpoints(cloud), ...agentEndpoints(cloud)];
}
