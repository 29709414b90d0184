/**
 * Creates a connection with its policies, endpoint groups and service, and deletes them again after a failure. The
 * console shares this with the command line, so it uses no API of Node.js.
 */
import { type Fields, NewParts, type Requester } from './parts.js';

export const STRONG_PROPOSAL = { encryption_algorithm: 'aes-256-gcm-16', auth_algorithm: 'sha384', pfs: 'group20' };
/** IKEv1 has no GCM. */
export const STRONG_V1_CIPHER = 'aes-256';
export const IKE_LIFETIME_SECONDS = 28_800;
export const QUICK_DPD = { action: 'restart', interval: 10, timeout: 30 };

/** Never change this or the names of a pair, or what has been made with them is no longer found. */
export const REDUNDANT_DESCRIPTION = 'One of a redundant pair, made by culvert connect.';

export function nameInPair(name: string, index: number): string {
  return `${name}-${index + 1}`;
}

/** The id of a policy that exists, or the fields in which a new one differs from the defaults here. */
export type PolicyPlan = string | Fields;

export interface ConnectionPlan {
  readonly name: string;
  readonly router: { readonly id: string; readonly project_id: string };
  readonly subnetIds: readonly string[];
  readonly peerAddress: string;
  readonly peerCidrs: readonly string[];
  /** The `external_v4_ip` and `external_v6_ip` that the service must have. */
  readonly externalAddresses?: Readonly<Record<string, string>>;
  /** The least that the service must have. */
  readonly gatewayCount?: number;
  /** Undefined with a certificate, which is either `certificate` or a `certificate_id` among the `settings`. */
  readonly psk: string | undefined;
  /** The fields of a certificate to make. Plans that have the same object get the same certificate. */
  readonly certificate?: Fields | undefined;
  readonly ikepolicy?: PolicyPlan;
  readonly ipsecpolicy?: PolicyPlan;
  /** Further fields of the connection. A service or group that they name is not made, nor any group with `peer_cidrs`. */
  readonly settings?: Fields;
}

/** From 256 random bits, in letters and digits that any device takes. AWS refuses a key that starts with a zero. */
export function newKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  const key = [...bytes].map((byte) => byte.toString(16).padStart(2, '0')).join('');
  return key.startsWith('0') ? newKey() : key;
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
  readonly #parts: NewParts;
  readonly #certificates = new Map<Fields, string>();

  constructor(request: Requester) {
    this.#request = request;
    this.#parts = new NewParts(request);
  }

  /** Gives the connection's id. After a failure, call `undo`. */
  async make(plan: ConnectionPlan): Promise<string> {
    const { name, router, ikepolicy = {}, ipsecpolicy = {}, settings = {} } = plan;
    const create: NewParts['create'] = (kind, fields) =>
      this.#parts.create(kind, { name, project_id: router.project_id, ...fields });
    const { certificate } = plan;
    if (certificate && !this.#certificates.has(certificate))
      this.#certificates.set(certificate, await create('certificate', certificate));
    const v1 = typeof ikepolicy === 'object' && ikepolicy.ike_version === 'v1';
    const proposal = { ...STRONG_PROPOSAL, ...(v1 && { encryption_algorithm: STRONG_V1_CIPHER }) };
    const ikeDefaults = { ...proposal, ike_version: 'v2', lifetime: { value: IKE_LIFETIME_SECONDS } };
    const ikepolicy_id =
      typeof ikepolicy === 'string' ? ikepolicy : await create('ikepolicy', { ...ikeDefaults, ...ikepolicy });
    const ipsecpolicy_id =
      typeof ipsecpolicy === 'string' ? ipsecpolicy : await create('ipsecpolicy', { ...proposal, ...ipsecpolicy });
    const group = async (given: unknown, type: string, endpoints: readonly string[]): Promise<unknown> =>
      given ?? (settings.peer_cidrs ? null : create('endpoint_group', { type, endpoints }));
    return create('ipsec_site_connection', {
      ...settings,
      ikepolicy_id,
      ipsecpolicy_id,
      local_ep_group_id: await group(settings.local_ep_group_id, 'subnet', plan.subnetIds),
      peer_ep_group_id: await group(settings.peer_ep_group_id, 'cidr', plan.peerCidrs),
      vpnservice_id: settings.vpnservice_id ?? (await this.#serviceFor(plan)),
      peer_address: plan.peerAddress,
      peer_id: settings.peer_id || plan.peerAddress,
      psk: plan.psk,
      ...(certificate && { certificate_id: this.#certificates.get(certificate) }),
      dpd: { ...QUICK_DPD, ...Object(settings.dpd) },
    });
  }

  /** Gives the id of a service that suits the plan. It makes one, or gives one a second gateway, if it must. */
  async #serviceFor({ name, router, externalAddresses = {}, gatewayCount = 1 }: ConnectionPlan): Promise<string> {
    type Service = Fields & {
      id: string;
      project_id: string;
      subnet_id: string | null;
      admin_state_up: boolean;
      flavor_id: unknown;
      gateway_count?: number;
    };
    const services = (await this.#request('GET', `vpn/vpnservices?router_id=${router.id}`)).vpnservices as Service[];
    // If none has the addresses, the server says why a new one cannot have them either.
    const hasAddresses = (each: Service): boolean =>
      Object.entries(externalAddresses).every(([field, address]) => each[field] === address);
    const usable = services.filter(
      (each) => hasAddresses(each) && !each.subnet_id && each.admin_state_up && each.project_id === router.project_id,
    );
    const ready = usable.find(({ gateway_count = 1 }) => gateway_count >= gatewayCount);
    if (ready) return ready.id;
    const count = gatewayCount > 1 ? { gateway_count: gatewayCount } : {};
    const [single] = usable;
    if (single) {
      await this.#parts.change('vpnservice', single.id, count, { gateway_count: 1 });
      return single.id;
    }
    const fields = { name, project_id: router.project_id, router_id: router.id, flavor_id: services[0]?.flavor_id };
    return this.#parts.create('vpnservice', { ...fields, ...externalAddresses, ...count });
  }

  /** Deletes what was made. Gives the paths of what it could not. */
  undo(): Promise<string[]> {
    return this.#parts.undo();
  }

  get outstanding(): string[] {
    return this.#parts.outstanding;
  }
}
