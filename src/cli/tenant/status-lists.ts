/** The lists that `culvert status` is made from. Each is read once, and then kept up to date by the events feed. */
import { z } from 'zod';
import { type Client, Refused } from '../../client/api-client.js';
import { fieldsQuery } from '../../client/parts.js';
import { type EventPage, eventPage } from '../../model/events.js';
import { router } from '../../model/network.js';
import type { Resource } from '../../model/resource.js';
import { siteConnection, vpnService } from '../../model/vpn.js';
import { optionalSettings } from './describe-settings.js';
import { loadNames, type Names, NO_NAMES, unlessRefused } from './status-names.js';

const PAGE_SIZE = 1000;
/** The ids of one request must fit in its URL. */
const IDS_AT_ONCE = 100;
/** Short, so that a server that hangs is soon noticed. */
const WAIT_SECONDS = 3;
/** No event tells of a project's new name, or of every move of a router. */
const NAMES_LAST_MS = 30_000;

const connection = z.object({
  id: z.string(),
  name: z.string(),
  project_id: z.string(),
  vpnservice_id: z.string(),
  peer_address: z.string(),
  status: z.string(),
  // A stock server has none of these.
  status_reason: z.string().nullable().default(null),
  status_detail: z.string().nullable().default(null),
  status_changed_at: z.string().nullable().default(null),
  generation: z.int().nullable().default(null),
  observed_generation: z.int().nullable().default(null),
  gateway_index: z.int().default(0),
  ...optionalSettings.shape,
});
export type Connection = z.output<typeof connection>;

const service = z.object({
  id: z.string(),
  router_id: z.string(),
  gateways: z.array(z.object({ status: z.string() })).default([]),
});

const named = z.object({ id: z.string(), name: z.string() });

class List<Item extends { readonly id: string }> {
  items = new Map<string, Item>();
  readonly #api: Client;
  readonly #resource: Resource;
  readonly #schema: z.ZodType<Item>;
  readonly #fields: string;

  constructor(api: Client, resource: Resource, schema: z.ZodType<Item> & { readonly shape: object }) {
    this.#api = api;
    this.#resource = resource;
    this.#schema = schema;
    this.#fields = fieldsQuery(Object.keys(schema.shape));
  }

  async load(): Promise<void> {
    const all: Item[] = [];
    for (let marker = ''; ; marker = `&marker=${all.at(-1)?.id}`) {
      const page = await this.#fetch(`limit=${PAGE_SIZE}${marker}`);
      all.push(...page);
      if (page.length !== PAGE_SIZE) break;
    }
    this.items = new Map(all.map((item) => [item.id, item]));
  }

  /** Fetches what the events name. False if none is about this list. */
  async apply({ events }: EventPage): Promise<boolean> {
    const ours = events.filter(({ resource_type }) => resource_type === this.#resource.singular);
    const waiting = [...new Set(ours.map(({ resource_id }) => resource_id))];
    while (waiting.length > 0) {
      const ids = waiting.splice(0, IDS_AT_ONCE);
      const found = await this.#fetch(ids.map((id) => `id=${id}`).join('&'));
      for (const id of ids) this.items.delete(id);
      for (const item of found) this.items.set(item.id, item);
    }
    return ours.length > 0;
  }

  async #fetch(query: string): Promise<Item[]> {
    return z.array(this.#schema).parse(await this.#api.list(this.#resource, `${this.#fields}&${query}`));
  }
}

export class StatusLists {
  readonly connections: List<Connection>;
  readonly services: List<z.output<typeof service>>;
  readonly routers: List<z.output<typeof named>>;
  names: Names = NO_NAMES;
  readonly #api: Client;
  #namesDueAt = 0;
  /** Where the lists stand in the feed. Undefined if they must be read again. */
  #after: number | undefined;

  constructor(api: Client) {
    this.#api = api;
    this.connections = new List(api, siteConnection, connection);
    this.services = new List(api, vpnService, service);
    this.routers = new List(api, router, named);
  }

  /** False on a server without the feed, where `follow` does not wait. */
  get hasFeed(): boolean {
    return this.#after !== undefined;
  }

  async load(): Promise<void> {
    await this.connections.load();
    // Beside Neutron, Culvert's own address serves no list of routers.
    await Promise.all([this.services.load(), unlessRefused(this.routers.load()), this.#refreshNames()]);
  }

  /** Loads the lists the first time. After that it waits a few seconds for changes, and applies them. */
  async follow(): Promise<void> {
    const page = this.#after !== undefined && (await this.#events(`after=${this.#after}&wait=${WAIT_SECONDS}`));
    if (page) {
      await this.connections.apply(page);
      const changed = [await this.services.apply(page), await this.routers.apply(page)];
      if (changed.includes(true)) this.#namesDueAt = 0;
      await this.#refreshNames();
      this.#after = page.last_sequence;
      return;
    }
    // The sequence comes first, so that what changes during the listing is fetched again.
    const start = await this.#events('');
    await this.load();
    this.#after = start?.last_sequence;
  }

  /** Undefined if the server has no feed (404), has closed it for an upgrade (409), or has pruned our place (410). */
  async #events(query: string): Promise<EventPage | undefined> {
    try {
      return eventPage.parse(await this.#api.request('GET', `vpn/events?${query}`));
    } catch (error) {
      if (error instanceof Refused && [404, 409, 410].includes(error.status)) return undefined;
      throw error;
    }
  }

  async #refreshNames(): Promise<void> {
    if (performance.now() < this.#namesDueAt) return;
    this.names = await loadNames(this.#api);
    this.#namesDueAt = performance.now() + NAMES_LAST_MS;
  }
}
