/**
 * Keeps one router's firewall in the kernel.
 *
 * A new peer CIDR leaks until the firewall has it, so the firewall follows the router in a loop of its own. That loop
 * waits for no disk, daemon or link, and always sets the newest router. The other steps wait for the firewall instead.
 */
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { GatewaySpec } from '../../contract/gateway-spec.js';
import { namespaceInode, setForwarding } from '../../linux/namespaces.js';
import { applyTable, deleteTable, type Table } from '../../linux/nftables.js';
import type { Log } from '../../runtime/log.js';
import { Loop } from '../../runtime/loop.js';
import type { GatewayDatapath, NamespaceLayout } from '../datapath/datapath.js';
import { FIREWALL_TABLE, firewallTable } from './rules.js';

/** What the kernel has. */
interface Applied {
  readonly router: GatewaySpec;
  readonly site: NamespaceLayout;
  readonly inode: number;
  /** Null if there is none. */
  readonly table: Table | null;
}

export class Firewall {
  readonly #home: Pick<GatewayDatapath, 'locate'>;
  readonly #loop: Loop;
  readonly #turns = pLimit(1);
  #wanted: GatewaySpec | undefined;
  #applied: Applied | undefined;
  /** Set while the router forwards nothing because its firewall could not be set. */
  #closed = false;

  constructor(home: Pick<GatewayDatapath, 'locate'>, log: Log) {
    this.#home = home;
    this.#loop = new Loop({ task: 'set the firewall', log, retryMs: 1000, run: () => this.set() });
  }

  /** Without a router, the firewall stays as it is. */
  follow(router: GatewaySpec | undefined): void {
    this.#wanted = router;
    this.wake();
  }

  /** The router's links may have changed. */
  wake(): void {
    this.#loop.wake();
  }

  /** Resolves once the newest router's firewall is in its namespace, if it has one yet. `verify` trusts no earlier run. */
  set(verify = false): Promise<void> {
    return this.#turns(() => this.#set(verify));
  }

  /** The same for a namespace that has just been built, which forwards nothing until then. */
  open(): Promise<void> {
    return this.#turns(async () => {
      const site = await this.#locate();
      // Another agent can replace its namespace unnoticed, as the kernel reuses inodes.
      await this.#set(site?.borrowed ?? false);
      if (site && !site.borrowed) await setForwarding(site.namespace, true);
    });
  }

  /** A router without connections keeps the table until its daemon has stopped, as that may still have SAs. */
  release(): Promise<void> {
    return this.#turns(async () => {
      const router = this.#wanted;
      if (router?.protected_prefixes.length !== 0 || this.#applied?.table === null) return;
      const site = await this.#locate();
      const inode = site && namespaceInode(site.namespace);
      if (!site || !inode) return;
      await deleteTable(site.namespace, FIREWALL_TABLE);
      this.#applied = { router, site, inode, table: null };
    });
  }

  /** A hash of the links and rules that have been set for `router`. Empty if the firewall has moved on, or is not set. */
  hashOf(router: GatewaySpec): string {
    return this.#applied?.router === router && this.#applied.table ? hashOf(router, this.#applied.table) : '';
  }

  /** Takes the firewall to be set if an earlier agent saved this hash for it. False if it differs. */
  adopt(router: GatewaySpec, site: NamespaceLayout, savedHash: string | undefined): Promise<boolean> {
    return this.#turns(() => {
      const [table, inode] = [firewallTable(site, router), namespaceInode(site.namespace)];
      if (!inode || savedHash !== hashOf(router, table)) return false;
      if (!this.#closed) this.#applied ??= { router, site, inode, table };
      return true;
    });
  }

  /** Before the table is removed with the router. Resolves when nothing is being set any more. */
  forget(): Promise<void> {
    return this.#turns(() => {
      this.#applied = undefined;
    });
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #locate(): Promise<NamespaceLayout | undefined> {
    return this.#wanted && this.#home.locate(this.#wanted);
  }

  async #set(verify: boolean): Promise<void> {
    const router = this.#wanted;
    const site = await this.#locate();
    if (this.#applied && namespaceInode(this.#applied.site.namespace) !== this.#applied.inode)
      this.#applied = undefined;
    if (!router || !site) return;
    const inode = namespaceInode(site.namespace);
    const before = this.#applied;
    const present = before?.inode === inode ? before : undefined;
    if (!inode || (!verify && !this.#closed && present?.router === router && isDeepStrictEqual(present.site, site)))
      return;
    if (router.protected_prefixes.length === 0 && !present?.table && !this.#closed) return;

    const table = firewallTable(site, router);
    const changed = !isDeepStrictEqual(table, present?.table);
    try {
      if (changed || verify || this.#closed) await applyTable(site.namespace, FIREWALL_TABLE, table);
    } catch (error) {
      this.#closed ||= changed && !site.borrowed;
      if (this.#closed) await setForwarding(site.namespace, false);
      throw error;
    }
    this.#applied = { router, site, inode, table };
    if (this.#closed) await setForwarding(site.namespace, true);
    this.#closed = false;
    // A router that becomes distributed sends its peers' traffic in clear to the namespace that has the gateway now.
    const former = before?.site.namespace ?? site.namespace;
    if (former !== site.namespace && namespaceInode(former)) await deleteTable(former, FIREWALL_TABLE);
  }
}

function hashOf(router: GatewaySpec, table: Table): string {
  return createHash('sha256')
    .update(JSON.stringify([router.routing, table]))
    .digest('base64');
}
