import { createHash } from 'node:crypto';
import { readFile, rm, writeFile } from 'node:fs/promises';
import type { DesiredRouter } from '../contract/desired.js';
import { setForwarding } from '../linux/namespaces.js';
import { applyTable, deleteTable, type Table } from '../linux/nftables.js';
import { GUARD_TABLE, guardTable } from './guard.js';
import type { Site } from './hosts/host.js';

/** Keeps one router's guard in the kernel, and a receipt from which the next agent knows that it is there. */
export class RouterGuard {
  readonly #receipt: string;
  #applied: string | undefined;

  constructor(receipt: string) {
    this.#receipt = receipt;
  }

  /** The router forwards only while the guard for its present connections is in place. */
  async set(router: DesiredRouter, site: Site, rebuilt: boolean): Promise<void> {
    const table = tableOf(router, site);
    const text = JSON.stringify(table);
    if (text === this.#applied && !rebuilt) return;
    try {
      await (table ? applyTable(site.namespace, GUARD_TABLE, table) : deleteTable(site.namespace, GUARD_TABLE));
    } catch (error) {
      if (text !== this.#applied && !site.borrowed) await setForwarding(site.namespace, false);
      throw error;
    }
    this.#applied = text;
    if (rebuilt && !site.borrowed) await setForwarding(site.namespace, true);
  }

  /** Before anything in the namespace is changed. */
  doubt(): Promise<void> {
    return rm(this.#receipt, { force: true });
  }

  /** Once all of the router is built and guarded. Without a receipt, the next agent only takes longer. */
  async vouch(router: DesiredRouter, site: Site): Promise<void> {
    if (router.vpnservices.length === 0) return;
    await writeFile(this.#receipt, digestOf(router, tableOf(router, site)), { mode: 0o600 }).catch(() => undefined);
  }

  /** True if an earlier agent has vouched for the very links and rules that this one would make. */
  async adopt(router: DesiredRouter, site: Site): Promise<boolean> {
    const table = tableOf(router, site);
    if ((await readFile(this.#receipt, 'utf8').catch(() => '')) !== digestOf(router, table)) return false;
    this.#applied = JSON.stringify(table);
    return true;
  }
}

function tableOf({ vpnservices }: DesiredRouter, site: Site): Table | null {
  return vpnservices.length > 0 ? guardTable(site, vpnservices) : null;
}

function digestOf(router: DesiredRouter, table: Table | null): string {
  return createHash('sha256')
    .update(JSON.stringify([router.routing, table]))
    .digest('base64');
}
