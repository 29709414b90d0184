// The routes that Fastify has, and a valid request for each of their operations.

import { X509Certificate } from 'node:crypto';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { rootCertificates } from 'node:tls';
import { FEATURES } from '../../src/contract/features.js';
import { FLAVOR_IDS } from '../../src/model/engines.js';
import { addSubnet, CONNECTIONS, newSite } from './api.js';

/** Any CA will do where no tunnel is run. */
export const SOME_CA = rootCertificates.find((pem) => new X509Certificate(pem).publicKey.asymmetricKeyType === 'ec');

/** Runs `start`, and adds to what it gives the `routes` that its app registered: each with a method and a url. */
export async function withRoutes(start) {
  const routes = [];
  const listen = ({ fastify }) =>
    fastify.addHook('onRoute', ({ method, url }) => {
      routes.push(...[method].flat().map((each) => ({ method: each, url })));
    });
  subscribe('fastify.initialization', listen);
  try {
    return { ...(await start()), routes };
  } finally {
    unsubscribe('fastify.initialization', listen);
  }
}

/** All that a project can own, with `label` in every text. No router or connection uses the spares. */
export async function furnish(user, external, label, prefix) {
  const text = { name: label, description: label };
  const make = async (path, attributes) => (await user.create(path, { ...text, ...attributes })).id;
  const network = await make('networks');
  const subnet = async (third) =>
    (await addSubnet(user, `${prefix}.${third}.0/24`, { ...text, network_id: network })).id;
  const own = { network, subnet: await subnet(0), spareSubnet: await subnet(1) };
  own.port = await make('ports', { network_id: network, fixed_ips: [{ subnet_id: own.spareSubnet }] });
  own.router = await make('routers', { external_gateway_info: { network_id: external.id } });
  await user.act(own.router, 'add_router_interface', { subnet_id: own.subnet });
  own.looseSubnet = await subnet(3);
  own.loosePort = (await user.act(own.router, 'add_router_interface', { subnet_id: own.looseSubnet })).json.port_id;
  own.vpnservice = await make('vpn/vpnservices', { router_id: own.router });
  own.ikepolicy = await make('vpn/ikepolicies');
  own.ipsecpolicy = await make('vpn/ipsecpolicies');
  own.spareIke = await make('vpn/ikepolicies');
  own.spareIpsec = await make('vpn/ipsecpolicies');
  own.localGroup = await make('vpn/endpoint-groups', { type: 'subnet', endpoints: [own.subnet] });
  own.peerGroup = await make('vpn/endpoint-groups', { type: 'cidr', endpoints: ['192.168.0.0/24'] });
  own.certificate = await make('vpn/certificates', { subject: `CN=${label}` });
  own.connection = await make(CONNECTIONS, { ...connectionOf(own), psk: `psk of ${label}` });
  const [{ project_id }] = await user.get(`routers?id=${own.router}`);
  return { ...own, project: project_id, prefix, external: external.id, externalSubnet: external.subnets[0] };
}

function connectionOf(own) {
  return {
    vpnservice_id: own.vpnservice,
    ikepolicy_id: own.ikepolicy,
    ipsecpolicy_id: own.ipsecpolicy,
    local_ep_group_id: own.localGroup,
    peer_ep_group_id: own.peerGroup,
    peer_address: '203.0.113.10',
    peer_id: '203.0.113.10',
    psk: 'secret',
  };
}

export const IDENTITY = 'http://localhost/identity/v3';

export function loginOf({ user, password, project }) {
  const identity = { methods: ['password'], password: { user: { id: user, password } } };
  return { auth: { identity, scope: { project: { id: project } } } };
}

/** A user with `role` in the project, a token, and an application credential. */
export async function enrol(admin, project, role, label) {
  const password = `password of ${label}`;
  await admin.send('POST', `${IDENTITY}/projects`, { project: { id: project, name: `project of ${label}` } });
  const user = (await admin.send('POST', `${IDENTITY}/users`, { user: { name: label, password } })).json.user.id;
  await admin.send('PUT', `${IDENTITY}/projects/${project}/users/${user}/roles/${role}`);
  const { headers } = await admin.send('POST', `${IDENTITY}/auth/tokens`, loginOf({ user, password, project }));
  const token = headers['x-subject-token'];
  const desired = { application_credential: { name: label, secret: password } };
  const path = `${IDENTITY}/users/${user}/application_credentials`;
  const { json } = await admin.send('POST', path, desired, { 'x-auth-token': token });
  return { user, password, token, credential: json.application_credential.id };
}

export async function newFurnishedSite() {
  const site = await withRoutes(() => newSite({ tokenLifetimeMs: 10 ** 11 }));
  const { admin, member } = site;
  const external = await admin.get(`networks/${site.external.id}`);
  await site.beat('host-1', { features: FEATURES });
  const [{ id: agent }] = await admin.get('agents');
  const answers = {
    inspect_connection: { fresh: true, inspection: null },
    list_connection_routes: null,
    reset_connection: true,
    restart_daemon: { restarted: false, connections: [] },
  };
  site.cloud.bus.serve(
    'ipsec_agent.host-1',
    new Map(Object.entries(answers).map(([name, it]) => [name, async () => it])),
  );
  const own = {
    agent,
    ...(await furnish(member, external, 'confidential', '10.77')),
    ...(await enrol(admin, 'demo', 'member', 'confidential')),
  };
  return { ...site, external, own };
}

export const KEYS = { psk: 'present-psk', next_psk: 'coming-psk', ppk: 'quantum-key', bgp_password: 'session-word' };

/** Puts a connection that has all of `KEYS` in place of that of a furnished site. */
export async function giveEveryKey({ member, own }) {
  await member.remove(CONNECTIONS, own.connection);
  await member.update('vpn/ikepolicies', own.ikepolicy, { ike_version: 'v2' });
  const inside = { local_inside_address: '169.254.10.2/30', peer_inside_address: '169.254.10.1' };
  const settings = { ...KEYS, ...inside, tunnel_type: 'route', peer_asn: 64_512, ppk_id: 'ppk-1' };
  own.connection = (await member.create(CONNECTIONS, { ...connectionOf(own), ...settings })).id;
}

const get = (...ids) => ({ ids, GET: [undefined] });

/**
 * By route: the ids of its path, and for each method the bodies that it takes, made of what `own` names.
 * Together the bodies use every field that holds an id.
 */
export function requestsFor(own) {
  const renamed = { name: 'renamed' };
  const { project: project_id, network: network_id } = own;
  const crud = (path, key, id, creations, updates = []) => ({
    [`/v2.0/${path}`]: {
      GET: [undefined],
      POST: [...creations, { ...creations[0], project_id }, { ...creations[0], tenant_id: project_id }].map((each) => ({
        [key]: each,
      })),
    },
    [`/v2.0/${path}/:id`]: {
      ids: [id],
      GET: [undefined],
      PUT: [renamed, ...updates].map((each) => ({ [key]: each })),
      DELETE: [undefined],
    },
  });
  const fixed_ips = [{ subnet_id: own.spareSubnet }];
  const external_gateway_info = { network_id: own.external, external_fixed_ips: [{ subnet_id: own.externalSubnet }] };
  const routes = { router: { routes: [{ destination: '172.16.0.0/24', nexthop: `${own.prefix}.0.9` }] } };
  const ends = { local_ep_group_id: own.localGroup, peer_ep_group_id: own.peerGroup };
  const certified = { psk: null, certificate_id: own.certificate, peer_ca: SOME_CA };
  const interfaces = (subnet_id, port_id) => ({ ids: [own.router], PUT: [{ subnet_id }, { port_id }] });
  const scheduler = (name) => ({
    [`/v2.0/routers/:id/${name}-agents`]: get(own.router),
    [`/v2.0/agents/:id/${name}-routers/:innerId`]: { ids: [own.agent, own.router], DELETE: [undefined] },
    [`/v2.0/agents/:id/${name}-routers`]: {
      ...get(own.agent),
      POST: [{ router_id: own.router }, { router_id: own.router, from_agent_id: own.agent }],
    },
  });
  return {
    '/v2.0': get(),
    '/v2.0/openapi': get(),
    '/v2.0/extensions': get(),
    '/v2.0/extensions/:id': get('vpnaas'),
    '/v2.0/service-providers': get(),
    '/v2.0/flavors': get(),
    '/v2.0/flavors/:id': get(FLAVOR_IDS.strongswan),
    ...crud('vpn/ikepolicies', 'ikepolicy', own.spareIke, [{ lifetime: { units: 'seconds', value: 600 } }]),
    ...crud('vpn/ipsecpolicies', 'ipsecpolicy', own.spareIpsec, [{ pfs: 'group14' }]),
    ...crud('vpn/endpoint-groups', 'endpoint_group', own.peerGroup, [{ type: 'subnet', endpoints: [own.subnet] }]),
    ...crud('vpn/vpnservices', 'vpnservice', own.vpnservice, [
      { router_id: own.router },
      { router_id: own.router, subnet_id: own.subnet },
    ]),
    ...crud('vpn/certificates', 'certificate', own.certificate, [{ subject: 'CN=gateway' }]),
    ...crud(
      CONNECTIONS,
      'ipsec_site_connection',
      own.connection,
      [connectionOf(own), { ...connectionOf(own), ...certified }],
      [ends, certified],
    ),
    [`/v2.0/${CONNECTIONS}/:id/status-history`]: get(own.connection),
    [`/v2.0/${CONNECTIONS}/:id/diagnostics`]: get(own.connection),
    [`/v2.0/${CONNECTIONS}/:id/routes`]: get(own.connection),
    [`/v2.0/${CONNECTIONS}/:id/peer-config`]: get(own.connection),
    [`/v2.0/${CONNECTIONS}/:id/policies`]: {
      ids: [own.connection],
      PUT: [{ ikepolicy_id: own.ikepolicy, ipsecpolicy_id: own.ipsecpolicy }],
    },
    [`/v2.0/${CONNECTIONS}/:id/reset`]: { ids: [own.connection], PUT: [undefined] },
    ...crud('networks', 'network', network_id, [{ mtu: 1400 }]),
    ...crud('subnets', 'subnet', own.spareSubnet, [{ network_id, cidr: `${own.prefix}.2.0/24`, ip_version: 4 }]),
    ...crud('ports', 'port', own.port, [{ network_id, fixed_ips }], [{ fixed_ips }]),
    ...crud('routers', 'router', own.router, [{ external_gateway_info }], [{ external_gateway_info }]),
    '/v2.0/routers/:id/add_router_interface': interfaces(own.spareSubnet, own.port),
    '/v2.0/routers/:id/remove_router_interface': interfaces(own.looseSubnet, own.loosePort),
    '/v2.0/routers/:id/add_extraroutes': { ids: [own.router], PUT: [routes] },
    '/v2.0/routers/:id/remove_extraroutes': { ids: [own.router], PUT: [routes] },
    '/v2.0/floatingips': get(),
    '/v2.0/security-groups': get(),
    '/v2.0/security-group-rules': get(),
    '/v2.0/agents': get(),
    '/v2.0/vpn/events': get(),
    '/v2.0/vpn/servers': get(),
    '/v2.0/agents/:id': { ...get(own.agent), PUT: [{ agent: { description: 'rack 2' } }], DELETE: [undefined] },
    '/v2.0/agents/:id/vpn-routers/:innerId/restart-daemon': { ids: [own.agent, own.router], PUT: [undefined] },
    ...scheduler('vpn'),
    ...scheduler('l3'),
    '/v2.0/quotas/:id': { ...get(project_id), PUT: [{ quota: { router: 50, force: true } }], DELETE: [undefined] },
    '/v2.0/quotas/:id/default': get(project_id),
    '/v2.0/quotas/:id/details': get(project_id),
    '/v2.0/quotas': get(),
    '/v2.0/quotas/project': get(),
    '/v2.0/quotas/tenant': get(),
  };
}

/** The same for all that is not below /v2.0. */
export function otherRequestsFor({ user, password, token, project, credential }) {
  const v3 = '/identity/v3';
  const DELETE = [undefined];
  const scope = { project: { id: project } };
  const logins = [
    loginOf({ user, password, project }),
    { auth: { identity: { methods: ['token'], token: { id: token } }, scope } },
    {
      auth: {
        identity: { methods: ['application_credential'], application_credential: { id: credential, secret: password } },
      },
    },
  ];
  return {
    '/': get(),
    '/healthz': get(),
    '/console': get(),
    '/identity': get(),
    [v3]: get(),
    [`${v3}/auth/tokens`]: { ...get(), POST: logins, DELETE },
    [`${v3}/auth/catalog`]: get(),
    [`${v3}/auth/projects`]: get(),
    [`${v3}/auth/domains`]: get(),
    [`${v3}/auth/system`]: get(),
    [`${v3}/domains`]: get(),
    [`${v3}/domains/:id`]: get('default'),
    [`${v3}/roles`]: get(),
    [`${v3}/roles/:role`]: get('member'),
    [`${v3}/role_assignments`]: get(),
    [`${v3}/projects`]: { ...get(), POST: [{ project: { name: 'new' } }, { project: { name: 'new', id: project } }] },
    [`${v3}/projects/:project`]: { ...get(project), PATCH: [{ project: { description: 'changed' } }], DELETE },
    [`${v3}/projects/:project/users/:user/roles`]: get(project, user),
    [`${v3}/projects/:project/users/:user/roles/:role`]: { ...get(project, user, 'member'), PUT: [undefined], DELETE },
    [`${v3}/users`]: { ...get(), POST: [{ user: { name: 'new', password: 'new', default_project_id: project } }] },
    [`${v3}/users/:user`]: { ...get(user), PATCH: [{ user: { default_project_id: project } }], DELETE },
    [`${v3}/users/:user/projects`]: get(user),
    [`${v3}/users/:user/password`]: { ids: [user], POST: [{ user: { original_password: password, password: 'new' } }] },
    [`${v3}/users/:user/application_credentials`]: {
      ...get(user),
      POST: [
        { application_credential: { name: 'new', roles: [{ name: 'reader' }], expires_at: '2099-01-01T00:00:00' } },
      ],
    },
    [`${v3}/users/:user/application_credentials/:id`]: { ...get(user, credential), DELETE },
  };
}

export const allRequestsFor = (own) => flatten({ ...requestsFor(own), ...otherRequestsFor(own) });

/** One request for each body of each method. */
export function flatten(table) {
  return Object.entries(table).flatMap(([url, { ids = [], ...methods }]) =>
    Object.entries(methods).flatMap(([method, bodies]) => bodies.map((body) => ({ method, url, ids, body }))),
  );
}

export function pathOf({ url, ids }) {
  const left = [...ids];
  return url.replace(/:\w+/g, () => encodeURIComponent(left.shift()));
}
