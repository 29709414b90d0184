/** How a server works beside Neutron. */
import type { Get } from './option.js';

export function neutronOptions(_get: Get) {
  return {} as const;
}
