/**
 * Creates a connection with its policies, endpoint groups and service, and deletes them again after a failure. The
 * console shares this with the command line, so it uses no API of Node.js.
 */

type Fields = Readonly<Record<string, unknown>>;

/** `path` is below `/v2.0/`. Rejects unless the answer is a success. */
export type Requester = (method: string, path: string, body?: Fields) => Promise<Fields>;

export const STRONG_PROPOSAL = { encryption_algorithm: 'aes-256-gcm-16', auth_algorithm: 'sha384', pfs: 'group20' };
/** IKEv1 has no GCM. */
const STRONG_V1_CIPHER = 'aes-256';

export interface ConnectionPlan {
  readonly name: string;
  readonly router: { readonly id: string; readonly project_id: string };
  readonly subnetIds: readonly string[];
  readonly peerAddress: string;
  readonly peerCidrs: readonly string[];
  readonly peerId?: string | undefined;
  readonly localId?: string | undefined;
  /** The `external_v4_ip` and `external_v6_ip` that the service must have. */
  readonly externalAddresses?: Readonly<Record<string, string>>;
  readonly psk: string;
  readonly ikeVersion: string;
  readonly responseOnly: boolean;
  readonly proposal?: Partial<Record<keyof typeof STRONG_PROPOSAL, string | undefined>>;
}

/** 256 bits, in letters and digits that any device takes. */
export function newKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  return [...bytes].map((byte) => byte.toString(16).padStart(2, '0')).join('');
}

export interface LocalSubnet {
  readonly id: string;
  readonly name: string;
  readonly cidr: string;
}

/** The subnets behind a router. */
export async function subnetsOf(request: Requester, routerId: string): Promise<LocalSubnet[]> {
  type Port = { device_owner: string; fixed_ips: { subnet_id: string }[] };
  const ports = (await request('GET', `ports?device_id=${routerId}`)).ports as Port[];
  const inside = ports.filter(({ device_owner }) => /interface/.test(device_owner));
  const ids = inside.flatMap(({ fixed_ips }) => fixed_ips.map(({ subnet_id }) => `id=${subnet_id}`));
  if (ids.length === 0) return [];
  const subnets = (await request('GET', `subnets?${ids.join('&')}`)).subnets as LocalSubnet[];
  // Leaves out the transit subnets, which connect the router to its VPN gateway under OVN.
  return subnets.filter(({ name }) => !(name.startsWith('vpn-transit-subnet') && name.endsWith(routerId)));
}

export class NewConnection {
  readonly #request: Requester;
  /** Paths, oldest first. */
  readonly #made: string[] = [];

  constructor(request: Requester) {
    this.#request = request;
  }

  /** Gives the connection's id. After a failure, call `undo`. */
  async make(plan: ConnectionPlan): Promise<string> {
    const { name, router, ikeVersion, proposal = {}, externalAddresses = {} } = plan;
    const create = async (path: string, key: string, attributes: Fields): Promise<string> => {
      const body = { [key]: { name, project_id: router.project_id, ...attributes } };
      const { id } = (await this.#request('POST', `vpn/${path}`, body))[key] as { id: string };
      this.#made.push(`vpn/${path}/${id}`);
      return id;
    };
    const chosen = Object.fromEntries(Object.entries(proposal).filter(([, value]) => value));
    const v1Cipher = ikeVersion === 'v1' && { encryption_algorithm: STRONG_V1_CIPHER };
    const ikepolicy_id = await create('ikepolicies', 'ikepolicy', {
      ...STRONG_PROPOSAL,
      ...v1Cipher,
      ...chosen,
      ike_version: ikeVersion,
      lifetime: { value: 28_800 },
    });
    const ipsecpolicy_id = await create('ipsecpolicies', 'ipsecpolicy', { ...STRONG_PROPOSAL, ...v1Cipher, ...chosen });
    const group = (type: string, endpoints: readonly string[]): Promise<string> =>
      create('endpoint-groups', 'endpoint_group', { type, endpoints });
    const local_ep_group_id = await group('subnet', plan.subnetIds);
    const peer_ep_group_id = await group('cidr', plan.peerCidrs);

    type Service = Fields & {
      id: string;
      project_id: string;
      subnet_id: string | null;
      admin_state_up: boolean;
      flavor_id: unknown;
    };
    const services = (await this.#request('GET', `vpn/vpnservices?router_id=${router.id}`)).vpnservices as Service[];
    // If none has the addresses, the server says why a new one cannot have them either.
    const hasAddresses = (each: Service): boolean =>
      Object.entries(externalAddresses).every(([field, address]) => each[field] === address);
    const usable = services.find(
      (each) => hasAddresses(each) && !each.subnet_id && each.admin_state_up && each.project_id === router.project_id,
    );
    const flavor = services[0]?.flavor_id ? { flavor_id: services[0].flavor_id } : {};
    return create('ipsec-site-connections', 'ipsec_site_connection', {
      vpnservice_id:
        usable?.id ??
        (await create('vpnservices', 'vpnservice', { router_id: router.id, ...flavor, ...externalAddresses })),
      ikepolicy_id,
      ipsecpolicy_id,
      local_ep_group_id,
      peer_ep_group_id,
      peer_address: plan.peerAddress,
      peer_id: plan.peerId || plan.peerAddress,
      local_id: plan.localId ?? '',
      psk: plan.psk,
      initiator: plan.responseOnly ? 'response-only' : 'bi-directional',
      dpd: { action: 'restart', interval: 10, timeout: 30 },
    });
  }

  /** Deletes what was made. Gives the paths of what it could not. */
  async undo(): Promise<string[]> {
    const left: string[] = [];
    for (const path of this.#made.splice(0).reverse()) await this.#request('DELETE', path).catch(() => left.push(path));
    return left;
  }
}
