/** Builds a server's context, for its main process and for each API worker. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../../config/options.js';
import { backoffMs } from '../../runtime/backoff.js';
import { messageOf, SetupError } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { systemResolver } from '../../runtime/resolver.js';
import type { ApiSecurity } from '../../server/api/app.js';
import type { ServerContext } from '../../server/core/context.js';
import { reconcileRouter } from '../../server/gateways/reconcile.js';
import { builtInCore } from '../../server/providers/built-in-core.js';
import { l3Provider } from '../../server/providers/l3.js';
import { Neutron } from '../../server/providers/neutron/client.js';
import { ownerOf } from '../../server/providers/neutron/ownership.js';
import { besideNeutron } from '../../server/providers/neutron/provider.js';
import { Northbound } from '../../server/providers/ovn/northbound.js';
import { ovnProvider } from '../../server/providers/ovn/provider.js';
import { Southbound } from '../../server/providers/ovn/southbound.js';
import { withCloudId } from '../../server/rpc/cloud-check.js';
import { StoreUnavailable } from '../../server/store/failures.js';
import { neutronAccess } from './api-security.js';
import { ovnEndpoint } from './connections.js';
import { openNotifier } from './notifications.js';

type Parts = Pick<ServerContext, 'store' | 'sealer' | 'bus' | 'provider' | 'core' | 'log'> & { readonly id: string };

export function contextOf(config: Config, { id, bus, ...parts }: Parts): ServerContext {
  return {
    ...parts,
    cloudId: id,
    bus: withCloudId(bus, id),
    notifier: openNotifier(config, parts.log),
    reconcileRouter,
    settings: config,
    resolve: systemResolver,
    now: Date.now,
  };
}

/** The machines of a cluster may boot in any order. */
export async function retryWhileUnavailable<T>(step: () => Promise<T>, timeoutMs: number, log: Log): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let failures = 1; ; failures++) {
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof StoreUnavailable) || error.lasting || performance.now() > deadline) throw error;
      if (failures === 1) log.warn(`${error.message} Trying for ${timeoutMs / 1000} s.`);
      await sleep(backoffMs(failures, 1000));
    }
  }
}

/** Under `ovn`, a server that knew no chassis would count every agent as dead, so it waits for the southbound database. */
export async function connectProvider(
  config: Config,
  security: ApiSecurity,
  cloudId: string,
  log: Log,
  role: 'server' | 'worker',
): Promise<Pick<ServerContext, 'provider' | 'core'>> {
  if (config.provider !== 'ovn') return { provider: l3Provider, core: builtInCore };
  const access = neutronAccess(config);
  const southbound = new Southbound(
    ovnEndpoint(config, 'southbound'),
    cloudId,
    config.agentDownTimeMs,
    log,
    Boolean(access),
  );
  const parts = access
    ? besideNeutron(
        {
          neutron: new Neutron(access),
          owner: ownerOf(access.sender, security.keystone, cloudId),
          checkIntervalMs: config.neutron.checkIntervalMs,
          timeoutMs: 1.5 * config.neutron.timeoutMs,
          log,
        },
        southbound,
        role,
      )
    : {
        core: builtInCore,
        provider: ovnProvider(
          role === 'server'
            ? new Northbound(ovnEndpoint(config, 'northbound'), cloudId, () => southbound.chassis, log)
            : undefined,
          southbound,
        ),
      };
  await southbound.client.ready(config.startupTimeoutMs).catch((error) => {
    throw new SetupError(`${messageOf(error)} Check ${config.southbound.option}.`);
  });
  return parts;
}
