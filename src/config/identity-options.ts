/** How clients reach the API, and who they are. */
import { type Get, option } from './option.js';
import { seconds } from './values.js';

export function identityOptions(get: Get) {
  return {
    tokenLifetimeMs: get(option('token', 'expiration', seconds, '3600')),
  } as const;
}
