/** What runs tunnels. */
import { type Get, option } from './option.js';
import { oneOf } from './values.js';

export function engineOptions(get: Get) {
  return {
    esp: get(option('culvert', 'esp', oneOf(['auto', 'kernel', 'userspace']), 'auto')),
  } as const;
}
