/** Neutron's REST API, with as much of each resource as we read. */
import { z } from 'zod';
import {
  exchange,
  type HttpAnswer,
  type HttpRequest,
  Refused,
  type Transport,
  Unreachable,
} from '../../../client/http.js';
import { type Sender, withToken } from '../../../client/login.js';
import { address, cidr, uuid } from '../../../model/fields.js';
import { isAttributes } from '../../../model/input.js';
import { jsonOf } from '../../../runtime/json.js';

const owned = z.looseObject({ id: uuid, project_id: z.string(), name: z.string().nullable() });
const made = owned.extend({ description: z.string().nullish(), created_at: z.string().default('') });
const fixedIps = z.array(z.object({ subnet_id: uuid, ip_address: address }));

const SHAPES = {
  router: owned.extend({
    admin_state_up: z.boolean(),
    revision_number: z.int(),
    routes: z.array(z.object({ destination: z.string(), nexthop: z.string() })),
    external_gateway_info: z.object({ network_id: uuid }).nullable(),
  }),
  network: made.extend({
    admin_state_up: z.boolean(),
    mtu: z.int(),
    'provider:physical_network': z.string().nullish(),
  }),
  subnet: owned.extend({ network_id: uuid, cidr, ip_version: z.int(), gateway_ip: address.nullable() }),
  port: made.extend({
    network_id: uuid,
    mac_address: z.string(),
    admin_state_up: z.boolean(),
    device_id: z.string(),
    device_owner: z.string(),
    fixed_ips: fixedIps,
    'binding:host_id': z.string().nullish(),
  }),
};

export type Kind = keyof typeof SHAPES;
export type NeutronResource<K extends Kind> = z.output<(typeof SHAPES)[K]>;
const shapes: { readonly [K in Kind]: z.ZodType<NeutronResource<K>> } = SHAPES;

export type Filters = Readonly<Record<string, string | readonly string[]>>;

const pageLinks = z.array(z.object({ rel: z.string(), href: z.string() })).default([]);
/** Keeps a URL within what web servers take. */
const IDS_PER_REQUEST = 50;

export interface NeutronAccess {
  /** Without `/v2.0`. */
  readonly url: string;
  readonly transport: Transport;
  readonly sender: Sender;
}

export class Neutron {
  readonly #access: NeutronAccess;
  readonly #beforeEach: (() => void) | undefined;

  /** `beforeEach` may throw, to keep a request from being sent. */
  constructor(access: NeutronAccess, beforeEach?: () => void) {
    this.#access = access;
    this.#beforeEach = beforeEach;
  }

  /** The same client with another token, so that Neutron applies that user's rights. */
  as(token: string): Neutron {
    return new Neutron({ ...this.#access, sender: withToken(token, this.#access.transport) });
  }

  withPrecondition(beforeEach: () => void): Neutron {
    return new Neutron(this.#access, beforeEach);
  }

  /** Sends it with no token but the one in its headers. */
  relay(request: HttpRequest): Promise<HttpAnswer> {
    return exchange({ ...request, url: `${this.#access.url}${request.url}` }, this.#access.transport);
  }

  /** `path` is below `/v2.0/`. Rejects with `Refused` or `Unreachable`. */
  async request(
    method: string,
    path: string,
    body?: object,
    headers: HttpRequest['headers'] = {},
  ): Promise<Record<string, unknown>> {
    this.#beforeEach?.();
    const { ok, status, text } = await this.#access.sender.send({
      method,
      url: `${this.#access.url}/v2.0/${path}`,
      headers,
      body,
    });
    if (!ok) throw new Refused(`Neutron's ${method} ${path.slice(0, 200)}`, status, text.slice(0, 500));
    const answer = jsonOf(text);
    return isAttributes(answer) ? answer : {};
  }

  async find<K extends Kind>(kind: K, id: string): Promise<NeutronResource<K> | undefined> {
    const answer = await unlessNotFound(this.request('GET', `${kind}s/${id}`));
    return answer && read(shapes[kind], answer[kind], kind);
  }

  /** Reads every page of the list. */
  async list<K extends Kind>(kind: K, filters: Filters): Promise<NeutronResource<K>[]> {
    const pairs = Object.entries(filters).flatMap(([name, values]) =>
      [values].flat().map((value): [string, string] => [name, value]),
    );
    const items = new Map<string, NeutronResource<K>>();
    for (let query = `?${new URLSearchParams(pairs)}`; query; ) {
      const answer = await this.request('GET', `${kind}s${query}`);
      for (const item of read(z.array(shapes[kind]), answer[`${kind}s`], kind)) items.set(item.id, item);
      const links = read(pageLinks, answer[`${kind}s_links`], 'link');
      // Only the link's query is used. The rest may name the proxy, or a host that must not get our token.
      const next = /\?.*/s.exec(links.find(({ rel }) => rel === 'next')?.href ?? '')?.[0] ?? '';
      if (next === query) throw new Unreachable(`Neutron's list of ${kind}s does not end.`);
      query = next;
    }
    return [...items.values()];
  }

  async listByIds<K extends Kind>(kind: K, ids: readonly string[]): Promise<NeutronResource<K>[]> {
    const distinct = [...new Set(ids)];
    const items: NeutronResource<K>[] = [];
    for (let start = 0; start < distinct.length; start += IDS_PER_REQUEST) {
      items.push(...(await this.list(kind, { id: distinct.slice(start, start + IDS_PER_REQUEST) })));
    }
    return items;
  }

  async create<K extends Kind>(kind: K, attributes: object): Promise<NeutronResource<K>> {
    return read(shapes[kind], (await this.request('POST', `${kind}s`, { [kind]: attributes }))[kind], kind);
  }

  async update<K extends Kind>(kind: K, id: string, attributes: object, action = ''): Promise<NeutronResource<K>> {
    const answer = await this.request('PUT', `${kind}s/${id}${action && `/${action}`}`, { [kind]: attributes });
    return read(shapes[kind], answer[kind], kind);
  }

  /** Neutron answers 412 if the router has changed since it was read. */
  async updateUnchanged(
    { id, revision_number }: NeutronResource<'router'>,
    attributes: object,
  ): Promise<NeutronResource<'router'>> {
    const condition = { 'if-match': `revision_number=${revision_number}` };
    const answer = await this.request('PUT', `routers/${id}`, { router: attributes }, condition);
    return read(shapes.router, answer.router, 'router');
  }

  /** Deleting nothing succeeds. */
  async remove(kind: Kind, id: string): Promise<void> {
    await unlessNotFound(this.request('DELETE', `${kind}s/${id}`));
  }
}

/**
 * Returns undefined only if Neutron says that the resource does not exist. A proxy, or a Neutron without the plugin,
 * answers 404 too, and that is an error.
 */
export async function unlessNotFound<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    const notFound =
      error instanceof Refused && error.status === 404 && /^(Router|Network|Subnet|Port)/.test(error.type);
    if (notFound) return undefined;
    throw error;
  }
}

function read<T>(shape: z.ZodType<T>, value: unknown, what: string): T {
  const parsed = shape.safeParse(value);
  if (parsed.success) return parsed.data;
  const place = parsed.error.issues[0]?.path.join('.');
  throw new Unreachable(`Neutron's answer is not a ${what} that can be read${place ? `: see ${place}` : ''}.`);
}
