/** What keeps a shared service in bounds, and its secrets safe. */
import { type Get, option } from './option.js';
import { optional, path } from './values.js';

export function sharingOptions(get: Get) {
  return {
    pskKeyFile: get(option('culvert', 'psk_key_file', optional(path))),
  } as const;
}
