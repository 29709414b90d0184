import { type Get, option } from './option.js';
import { listenAddress, optional, type Read } from './values.js';

const token: Read<string> = (text) => {
  if (/^[\w.~+/=-]{16,}$/.test(text)) return text;
  throw new Error('expected at least 16 letters, digits or signs of base64, as from `openssl rand -hex 32`');
};

export function metricsOptions(get: Get) {
  return {
    metrics: {
      listen: get(
        option(
          'metrics',
          'listen',
          optional(listenAddress),
          '',
          'Where Prometheus scrapes the process, as ADDR:PORT. Unset, there are no metrics.',
        ),
      ),
      tenantToken: get(
        option(
          'metrics',
          'tenant_token',
          optional(token),
          '',
          'The bearer token for `/metrics/tenants`, which has series for each connection. Unset, that is off.',
        ),
      ),
    },
  } as const;
}
