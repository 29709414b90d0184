// Stores values and credentials through the API, and reads them back. It uses only HTTP, so it suits every version.

const IDENTITY = 'identity/v3';
const PASSWORD = 'pässword of ann';
const CONNECTIONS = 'v2.0/vpn/ipsec-site-connections';

/** Quotes, a backslash, and characters of two, three and four bytes. */
export const AWKWARD_TEXT = `it's "ä" \\ 密钥 🔑`;

async function send(url, token, method, path, body) {
  const headers = { ...(token && { 'x-auth-token': token }), ...(body && { 'content-type': 'application/json' }) };
  const response = await fetch(`${url}/${path}`, { method, headers, body: body && JSON.stringify(body) });
  const text = await response.text();
  return { status: response.status, body: text && JSON.parse(text), token: response.headers.get('x-subject-token') };
}

async function succeed(url, token, method, path, body) {
  const answer = await send(url, token, method, path, body);
  if (answer.status >= 300) throw new Error(`${method} ${path}: ${answer.status} ${JSON.stringify(answer.body)}`);
  return answer;
}

const loginBy = (method, proof, scope) => ({ auth: { identity: { methods: [method], [method]: proof }, scope } });

/**
 * Makes the project "acme" with a quota, a policy, users and an application credential. `issueToken(project, role)`
 * runs `culvert token`. Gives every kind of token and login, for `tryCredentials`.
 */
export async function addAccounts(url, adminToken, issueToken) {
  const call = async (token, ...request) => Object.values((await succeed(url, token, ...request)).body)[0];
  const admin = (...request) => call(adminToken, ...request);
  const logIn = async (login) => (await succeed(url, '', 'POST', `${IDENTITY}/auth/tokens`, login)).token;

  await admin('POST', `${IDENTITY}/projects`, { project: { id: 'acme', name: 'acme', description: AWKWARD_TEXT } });
  await admin('POST', `${IDENTITY}/projects`, { project: { name: 'closed', enabled: false } });
  await admin('PUT', 'v2.0/quotas/acme', { quota: { ikepolicy: 7, router: -1 } });
  const ann = await admin('POST', `${IDENTITY}/users`, {
    user: { name: 'ann', password: PASSWORD, email: 'ann@acme.example', default_project_id: 'acme' },
  });
  const bob = await admin('POST', `${IDENTITY}/users`, { user: { name: 'bob', password: PASSWORD } });
  await admin('POST', `${IDENTITY}/users`, { user: { name: 'without a password' } });
  await admin('PUT', `${IDENTITY}/projects/acme/users/${ann.id}/roles/member`);
  await admin('PUT', `${IDENTITY}/projects/acme/users/${bob.id}/roles/reader`);

  const scope = { project: { id: 'acme' } };
  const [password, disabledUser] = [ann, bob].map(({ id }) =>
    loginBy('password', { user: { id, password: PASSWORD } }, scope),
  );
  const [ofPassword, revoked] = [await logIn(password), await logIn(disabledUser)];
  await admin('PATCH', `${IDENTITY}/users/${bob.id}`, { user: { enabled: false } });
  const addCredential = async (application_credential) => {
    const path = `${IDENTITY}/users/${ann.id}/application_credentials`;
    const { id, secret } = await call(ofPassword, 'POST', path, { application_credential });
    return loginBy('application_credential', { id, secret });
  };
  const credential = await addCredential({ name: 'robot', unrestricted: true });
  const readingCredential = await addCredential({
    name: 'monitor',
    roles: [{ name: 'reader' }],
    expires_at: '2099-01-01T00:00:00',
  });
  await call(ofPassword, 'POST', 'v2.0/vpn/ikepolicies', { ikepolicy: { name: "acme's own" } });

  return {
    tokens: {
      admin: adminToken,
      commandAdmin: await issueToken('acme', 'admin'),
      commandMember: await issueToken('acme', 'member'),
      commandReader: await issueToken('acme', 'reader'),
      password: ofPassword,
      exchanged: await logIn(loginBy('token', { id: ofPassword }, scope)),
      credential: await logIn(credential),
      readingCredential: await logIn(readingCredential),
      revoked,
    },
    logins: { password, credential, readingCredential, disabledUser },
  };
}

/** What each token and each new login may do. It leaves every resource as it was. */
export async function tryCredentials(url, { tokens, logins }) {
  const rightsOf = async (token) => {
    const list = await send(url, token, 'GET', 'v2.0/vpn/ikepolicies');
    if (list.status !== 200) return `refused with ${list.status}`;
    const made = await send(url, token, 'POST', 'v2.0/vpn/ikepolicies', { ikepolicy: {} });
    if (made.status === 201) await succeed(url, token, 'DELETE', `v2.0/vpn/ikepolicies/${made.body.ikepolicy.id}`);
    const projects = [...new Set(list.body.ikepolicies.map(({ project_id }) => project_id))].sort();
    return `reads ${projects.join(' and ')}, writes ${made.body.ikepolicy?.project_id ?? 'nothing'}`;
  };
  const rights = { tokens: {}, logins: {} };
  for (const [name, token] of Object.entries(tokens)) rights.tokens[name] = await rightsOf(token);
  for (const [name, login] of Object.entries(logins)) {
    const { status, token } = await send(url, '', 'POST', `${IDENTITY}/auth/tokens`, login);
    rights.logins[name] = token ? await rightsOf(token) : `refused with ${status}`;
  }
  return rights;
}

/** What `tryCredentials` gives for the credentials of `addAccounts`, where the project "admin" has a policy too. */
export const RIGHTS = {
  tokens: {
    admin: 'reads acme and admin, writes admin',
    commandAdmin: 'reads acme and admin, writes acme',
    commandMember: 'reads acme, writes acme',
    commandReader: 'reads acme, writes nothing',
    password: 'reads acme, writes acme',
    exchanged: 'reads acme, writes acme',
    credential: 'reads acme, writes acme',
    readingCredential: 'reads acme, writes nothing',
    revoked: 'refused with 401',
  },
  logins: {
    password: 'reads acme, writes acme',
    credential: 'reads acme, writes acme',
    readingCredential: 'reads acme, writes nothing',
    disabledUser: 'refused with 401',
  },
};

/** These say how an agent is now, and are not stored values. Links name the server that was asked. */
const PASSING = new Set(['alive', 'heartbeat_timestamp', 'configurations', 'links']);

function withoutPassingFields(body) {
  return JSON.parse(JSON.stringify(body, (key, value) => (PASSING.has(key) ? undefined : value)));
}

/**
 * Everything that an admin can read, by path. Beside Neutron, networks, routers and accounts are not Culvert's.
 * Compare with `toMatchObject`, since a later version may add fields.
 */
export async function readStoredValues(url, adminToken, { besideNeutron = false } = {}) {
  const answers = {};
  const get = async (path) => {
    answers[path] = withoutPassingFields((await succeed(url, adminToken, 'GET', path)).body);
    return Object.values(answers[path])[0];
  };
  for (const name of ['ikepolicies', 'ipsecpolicies', 'endpoint-groups', 'vpnservices']) await get(`v2.0/vpn/${name}`);
  for (const { id } of await get(CONNECTIONS)) await get(`${CONNECTIONS}/${id}/status-history`);
  await get('v2.0/agents');
  if (besideNeutron) return answers;

  for (const name of ['networks', 'subnets', 'ports', 'quotas', 'quotas/acme/details']) await get(`v2.0/${name}`);
  for (const { id } of await get('v2.0/routers')) await get(`v2.0/routers/${id}/vpn-agents`);
  for (const name of ['projects', 'role_assignments']) await get(`${IDENTITY}/${name}`);
  for (const { id } of await get(`${IDENTITY}/users`)) await get(`${IDENTITY}/users/${id}/application_credentials`);
  return answers;
}
