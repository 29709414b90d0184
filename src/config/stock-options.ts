/** What an agent reads under a stock Neutron server. */
import type { Get } from './option.js';

export function stockOptions(_get: Get) {
  return {} as const;
}
