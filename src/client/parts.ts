/**
 * The policies, endpoint groups, certificate and service that are made for a connection. Each has a fixed description, by which it is
 * later told from one that the user made. The console shares this with the command line, so it uses no API of Node.js.
 */

export type Fields = Readonly<Record<string, unknown>>;

/** `path` is below `/v2.0/`. Rejects unless the answer is a success. */
export type Requester = (method: string, path: string, body?: Fields) => Promise<Fields>;

/** Never change this, or what has been made with it is no longer cleaned up. */
export const PART_DESCRIPTION = 'Made for a connection, and deleted by culvert disconnect.';

export const PATHS = {
  network: 'networks',
  subnet: 'subnets',
  port: 'ports',
  router: 'routers',
  ikepolicy: 'vpn/ikepolicies',
  ipsecpolicy: 'vpn/ipsecpolicies',
  endpoint_group: 'vpn/endpoint-groups',
  certificate: 'vpn/certificates',
  vpnservice: 'vpn/vpnservices',
  ipsec_site_connection: 'vpn/ipsec-site-connections',
} as const;

/** Filtered by type, since beside Neutron the list has Neutron's agents too. */
export const VPN_AGENTS = 'agents?agent_type=VPN%20Agent';

const PART_KINDS: readonly string[] = ['ikepolicy', 'ipsecpolicy', 'endpoint_group', 'certificate', 'vpnservice'];

/** The query that asks the API for these fields alone. */
export function fieldsQuery(fields: readonly string[]): string {
  return fields.map((field) => `fields=${field}`).join('&');
}

export function isUnset(value: unknown): boolean {
  return value === undefined || value === null || (Array.isArray(value) && value.length === 0);
}

/** Creates and changes resources, and can take that back. */
export class NewParts {
  readonly #request: Requester;
  /** The requests that undo each step, oldest first. */
  readonly #undoing: Parameters<Requester>[] = [];

  constructor(request: Requester) {
    this.#request = request;
  }

  /** Gives the id. A field that is unset is not sent, since an older or a stock server may not know it. */
  async create(kind: keyof typeof PATHS, fields: Fields): Promise<string> {
    const marked = PART_KINDS.includes(kind) ? { ...fields, description: PART_DESCRIPTION } : fields;
    const body = { [kind]: Object.fromEntries(Object.entries(marked).filter(([, value]) => !isUnset(value))) };
    const { id } = (await this.#request('POST', PATHS[kind], body))[kind] as { id: string };
    this.#undoing.push(['DELETE', `${PATHS[kind]}/${id}`]);
    return id;
  }

  /** `before` has the values that `undo` puts back. */
  async change(kind: keyof typeof PATHS, id: string, fields: Fields, before: Fields): Promise<void> {
    const path = `${PATHS[kind]}/${id}`;
    await this.#request('PUT', path, { [kind]: fields });
    this.#undoing.push(['PUT', path, { [kind]: before }]);
  }

  /** What has been made or changed, and not undone. Newest first, which is the order in which it can be deleted. */
  get outstanding(): string[] {
    return this.#undoing.map(([, path, body]) => (body ? `the change to ${path}` : path)).reverse();
  }

  /** Deletes what was made, and restores what was changed. Gives the paths of what it could not. */
  async undo(): Promise<string[]> {
    for (const [index, step] of [...this.#undoing.entries()].reverse()) {
      await this.#request(...step).then(
        () => this.#undoing.splice(index, 1),
        () => undefined,
      );
    }
    return this.outstanding;
  }
}
