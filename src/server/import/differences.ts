/** Lists what will behave differently under Culvert than under the stock server and its strongSwan agent. */
import { canonicalCidr, isAddress, isHostName, rangeOf } from '../../model/addresses.js';
import type { Algorithm } from '../../model/algorithms.js';
import { checkDpd, checkPolicies, fitsTransportMode, MIN_MTU } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import { identityKey, identityOf, isWildcard, whyUnusable } from '../../model/identity.js';
import { siteConnection } from '../../model/vpn.js';
import { groupBy } from '../../runtime/group-by.js';
import type { Finding, SourceItem } from './items.js';
import type { SourceState, Tunnel } from './translate.js';

/** These hold for every connection. */
export const GENERAL_DIFFERENCES = [
  "Only the policies' own algorithms are offered and accepted. The stock agent let strongSwan add its defaults, so a peer that matches only those gets proposal_mismatch.",
  'Traffic for a peer CIDR is encrypted or dropped, also while its connection is disabled or down.',
  'A bi-directional tunnel is kept up without traffic, and the DPD actions hold, clear, restart and restart-by-peer all make it again.',
  "TCP's segment size is clamped to fit the connection's mtu.",
  'The reader role sees every field but psk.',
];

export function differencesOf(source: SourceState, forbidden: readonly Algorithm[]): Finding[] {
  const byRouter = [...groupBy(source.tunnels.filter(isEnabled), ({ service }) => service.fields.router_id).values()];
  return [
    ...source.converted,
    ...[...source.items.values()].flatMap((item) => itemDifferences(item, forbidden)),
    ...source.tunnels.flatMap((tunnel) =>
      tunnelDifferences(tunnel).map((text) => ({ about: tunnel.connection, text })),
    ),
    ...byRouter.flatMap(routerDifferences),
  ];
}

function isEnabled({ connection, service }: Tunnel): boolean {
  return connection.fields.admin_state_up === 1 && service.fields.admin_state_up === 1;
}

function itemDifferences(about: SourceItem, forbidden: readonly Algorithm[]): Finding[] {
  if (about.status === 'PENDING_DELETE') {
    return [{ about, text: 'Its deletion never finished. It is taken as it is; delete it again if it is not wanted.' }];
  }
  if (about.kind !== 'ikepolicies' && about.kind !== 'ipsecpolicies') return [];
  const { encryption_algorithm, auth_algorithm, pfs } = about.fields;
  const used = [encryption_algorithm, auth_algorithm, pfs].filter((each) => forbidden.includes(each));
  const text =
    'It uses one of [culvert] forbidden_algorithms. Its connections keep running, but no new one can use it.';
  return used.length > 0 ? [{ about, text, detail: used.join(', ') }] : [];
}

function tunnelDifferences(tunnel: Tunnel): string[] {
  const { connection, ike, ipsec, peerCidrs } = tunnel;
  const { peer_address, peer_id, local_id, initiator, dpd_interval, dpd_timeout, mtu } = connection.fields;
  const wildcard = [peer_id, local_id].some(isWildcard);
  const transport = ipsec.fields.encapsulation_mode === 'transport';
  const fits = !transport || fitsTransportMode(peer_address, peerCidrs);
  const unusable = validationError(() => checkPolicies({ ikepolicy: ike.fields, ipsecpolicy: ipsec.fields }));
  const invalid = validationError(() => checkDpd(dpd_interval, dpd_timeout));
  const cases: [boolean, string][] = [
    [
      !isEnabled(tunnel) && connection.status === 'ACTIVE',
      'It or its service is disabled, yet it is ACTIVE and may carry traffic. Culvert stops it; enable it if it is needed.',
    ],
    [
      initiator === 'response-only',
      'It is response-only, so Culvert never starts it. The stock agent did on traffic; make sure that the peer does.',
    ],
    [transport && !fits, 'It is in transport mode with a peer CIDR other than the peer itself, and will not come up.'],
    [
      transport && fits,
      "It is in transport mode, so the peer sees the gateway's address rather than the local subnets.",
    ],
    [
      ipsec.fields.transform_protocol === 'ah' || transport,
      'AH and transport mode need IPsec in the kernel of the host; elsewhere it is unsupported_on_host.',
    ],
    [unusable !== undefined, `It is not expected to come up. ${unusable}`],
    [wildcard, 'An identity is a pattern, such as %any or *. It is kept, but the API takes only exact ones; set that.'],
    [
      !wildcard &&
        (!siteConnection.update.safeParse({ peer_id, local_id }).success || [peer_id, local_id].some(whyUnusable)),
      'An identity is one that the API refuses, and not every engine can use it.',
    ],
    [isHostName(peer_address), 'Its peer_address is a name, which the agent looks up again while the tunnel is down.'],
    [
      !isAddress(peer_address) && !isHostName(peer_address),
      'Its peer_address is neither an address nor a name, so it will not come up.',
    ],
    [
      peerCidrs.some(hasHostBits),
      'A peer CIDR has host bits. The API shows them; the tunnel and the route leave them out.',
    ],
    [
      invalid !== undefined || peerCidrs.some((cidr) => mtu < MIN_MTU[rangeOf(cidr).version]),
      'Its mtu is too small, or its DPD timeout is not above the interval. It runs, but the next update must correct that.',
    ],
  ];
  return cases.flatMap(([applies, text]) => (applies ? text : []));
}

/** `tunnels` are the enabled ones of one router. */
function routerDifferences(tunnels: readonly Tunnel[]): Finding[] {
  const conflicts = (keysOf: (tunnel: Tunnel) => string[], valueFor: (tunnel: Tunnel) => string, text: string) => {
    const entries = tunnels.flatMap((tunnel) => keysOf(tunnel).map((key) => ({ key, tunnel })));
    const conflicting = [...groupBy(entries, ({ key }) => key).values()]
      .map((group) => group.map(({ tunnel }) => tunnel))
      .filter((group) => new Set(group.map(valueFor)).size > 1);
    return [...new Set(conflicting.flat())].map(({ connection }) => ({ about: connection, text }));
  };
  return [
    ...conflicts(
      (tunnel) => [identitiesOf(tunnel)],
      ({ connection }) => connection.fields.psk,
      'Connections of one router have the same identities and different keys. Only those with one of the keys will run.',
    ),
    ...conflicts(
      ({ localCidrs, peerCidrs }) =>
        localCidrs.flatMap((local) => peerCidrs.map((peer) => `${local} ${canonicalCidr(peer)}`)),
      ({ connection }) => connection.fields.peer_address,
      'Connections of one router lead the same subnets to different peers. One carries them, and the others are shadowed.',
    ),
    ...conflicts(
      () => [''],
      ({ service }) => service.id,
      'Its router has several services. The stock agent ran only one of them; Culvert runs all.',
    ),
  ];
}

function identitiesOf({ connection: { fields }, service }: Tunnel): string {
  const own = fields.peer_address.includes(':') ? service.fields.external_v6_ip : service.fields.external_v4_ip;
  return JSON.stringify([fields.local_id || (own ?? ''), fields.peer_id].map((each) => identityKey(identityOf(each))));
}

function hasHostBits(cidr: string): boolean {
  return rangeOf(cidr).first !== rangeOf(cidr.slice(0, cidr.indexOf('/'))).first;
}

function validationError(check: () => void): string | undefined {
  try {
    check();
    return undefined;
  } catch (error) {
    if (error instanceof ApiError) return error.message;
    throw error;
  }
}
