import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sql } from 'kysely';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { identityRoutes } from '../../src/server/identity/api.js';
import { builtInAuthenticator } from '../../src/server/identity/authenticator.js';
import { Passwords } from '../../src/server/identity/passwords.js';
import { purgeExpiredTokens } from '../../src/server/identity/tokens.js';
import { scratchDir } from '../support/api.js';
import { newIdentity, PASSWORD } from '../support/identity.js';

describe('a login', () => {
  test('gives a token for the user, project and roles, with a catalog, and stores no secret', async () => {
    const { logIn, user, project, cloud, dump, delegate } = await newIdentity();
    const { status, id, json } = await logIn({ headers: { host: 'cloud.example:9696' } });
    expect([status, json.token]).toMatchObject([
      201,
      {
        user: { id: user.id, name: 'ann' },
        project: { id: project.id, name: 'acme' },
        roles: [{ name: 'member' }, { name: 'reader' }],
      },
    ]);
    expect(json.token.catalog.map(({ type, endpoints }) => [type, endpoints[0].url])).toEqual([
      ['identity', 'http://cloud.example:9696/identity/v3'],
      ['network', 'http://cloud.example:9696'],
    ]);
    expect(await builtInAuthenticator(cloud).identify(id)).toEqual({
      userId: user.id,
      projectId: project.id,
      role: 'member',
    });
    const { secret } = await delegate(id);
    expect(JSON.stringify(await dump())).not.toMatch(new RegExp([PASSWORD, id.slice(1), secret].join('|')));
  });

  test('fails alike for a wrong password, an unknown or disabled user, and one without a password', async () => {
    const { logIn, manage, addUser } = await newIdentity();
    await manage('PATCH', `users/${(await addUser('off')).id}`, { user: { enabled: false } });
    await manage('POST', 'users', { user: { name: 'bare' } });
    const wrong = await logIn({ password: 'wrong' });
    expect(wrong.status).toBe(401);
    for (const name of ['nobody', 'off', 'bare']) expect((await logIn({ name })).json).toEqual(wrong.json);
  });

  test('needs a role in the project; without a scope it is for the default project, or for none', async () => {
    const { logIn, logInBy, manage, statusWith, send, user, project } = await newIdentity();
    await manage('POST', 'projects', { project: { name: 'foreign' } });
    for (const scope of [{ project: { name: 'foreign' } }, { project: { id: 'none' } }, { system: { all: true } }]) {
      expect((await logIn({ scope })).status).toBe(401);
    }
    const unscoped = await logIn({ scope: null });
    expect(await statusWith(unscoped.id)).toBe(403);
    expect((await send(unscoped.id, 'GET', 'auth/projects')).json.projects).toEqual([project]);
    expect(await statusWith((await logInBy('token', { id: unscoped.id }, { project: { id: project.id } })).id)).toBe(
      200,
    );
    await manage('PATCH', `users/${user.id}`, { user: { default_project_id: project.id } });
    expect(await statusWith((await logIn({ scope: null })).id)).toBe(200);
  });

  test('by token does not outlast the first, and expired tokens are purged', async () => {
    const { logIn, logInBy, clock, statusWith, cloud, project } = await newIdentity();
    const first = await logIn();
    clock.now += 3_000_000;
    const second = await logInBy('token', { id: first.id }, { project: { id: project.id } });
    expect([second.json.token.expires_at, await statusWith(second.id)]).toEqual([first.json.token.expires_at, 200]);
    clock.now += 600_000;
    expect([await statusWith(second.id), (await logInBy('token', { id: first.id })).status]).toEqual([401, 401]);
    await logIn();
    await purgeExpiredTokens(cloud.store, clock.now);
    expect(await cloud.store.read((db) => db.selectFrom('logins').selectAll().execute())).toHaveLength(1);
  });

  test('with a token of `culvert token` gives a catalog, and no other project', async () => {
    const { logInBy, member, project } = await newIdentity();
    const { id, json } = await logInBy('token', { id: member.token }, { project: { name: 'demo' } });
    expect([id, json.token.project.id, json.token.catalog.length]).toEqual([member.token, 'demo', 2]);
    expect((await logInBy('token', { id: member.token }, { project: { id: project.id } })).status).toBe(403);
  });

  test.each(['ann', 'nobody'])('as %s is refused after ten failures, for a while and from there only', async (name) => {
    const { logIn, clock } = await newIdentity();
    const guesses = await Promise.all(Array.from({ length: 20 }, () => logIn({ name, password: 'guess' })));
    // One more may be on its way when the tenth fails.
    expect([10, 11]).toContain(guesses.filter(({ status }) => status === 401).length);
    const refused = await logIn({ name });
    expect([refused.status, Number(refused.headers['retry-after']) > 0]).toEqual([429, true]);
    const outcome = name === 'ann' ? 201 : 401;
    expect((await logIn({ name, from: '127.0.0.2' })).status).toBe(outcome);
    clock.now += 12_000;
    expect((await logIn({ name })).status).toBe(outcome);
  });

  test('is limited for a name from many addresses and for many names from one /64, but not where it is known', async () => {
    const { logIn } = await newIdentity();
    await logIn();
    for (let n = 1; n <= 60; n++) {
      await logIn({ password: 'guess', from: `127.0.1.${n}` });
      await logIn({ name: `user ${n}`, from: `2001:db8::${n}`, headers: { 'x-forwarded-for': `127.0.2.${n}` } });
    }
    const later = [{ from: '127.0.1.99' }, { name: 'new', from: '2001:db8::ffff' }, {}];
    expect((await Promise.all(later.map(logIn))).map(({ status }) => status)).toEqual([429, 429, 201]);
  });

  test('behind a proxy is counted for the address that the proxy saw', async () => {
    const { logIn } = await newIdentity({ behindProxy: true });
    const via = (chain) => ({ headers: { 'x-forwarded-for': chain } });
    for (let n = 1; n <= 10; n++) await logIn({ password: 'guess', ...via(`127.0.3.${n}, 127.0.0.5`) });
    expect([(await logIn(via('127.0.0.5'))).status, (await logIn(via('127.0.0.6'))).status]).toEqual([429, 201]);
  });
});

test('two passwords are hashed at once, a hundred wait, and the rest are turned away', async () => {
  const passwords = new Passwords(4);
  let [running, most] = [0, 0];
  const work = async () => {
    most = Math.max(most, ++running);
    await passwords.matches('a', undefined);
    running--;
  };
  const outcomes = await Promise.allSettled(Array.from({ length: 110 }, () => passwords.enqueue(work)));
  expect([most, outcomes.filter(({ reason }) => reason?.status === 503).length]).toEqual([2, 8]);
  expect(await new Passwords(5).matches('e\u0301', await passwords.hash('\u00e9'))).toBe(true);
});

test('one address that floods the logins keeps no other from its turn', async () => {
  const { logIn, addUser } = await newIdentity();
  await addUser('bob');
  // While these are held, every login waits.
  let release = () => undefined;
  const held = new Promise((resolve) => (release = resolve));
  const { matches } = Passwords.prototype;
  const hashing = vi.spyOn(Passwords.prototype, 'matches').mockImplementation(async function (...args) {
    await held;
    return matches.apply(this, args);
  });
  onTestFinished(() => hashing.mockRestore());
  const answers = [];
  const ask = async (options) => answers.push([options.name, (await logIn(options)).status]);
  const flood = Array.from({ length: 103 }, (_, n) => ask({ name: 'bob', from: `2001:db8::${n}` }));
  await expect.poll(() => answers.length).toBe(1);
  const own = ask({ name: 'ann' });
  await expect.poll(() => answers.length).toBe(2);
  release();
  await Promise.all([own, ...flood]);
  expect(answers.filter(([, status]) => status !== 201)).toEqual(Array(2).fill(['bob', 503]));
  expect(answers.findIndex(([name]) => name === 'ann')).toBeLessThan(50);
});

test('a user with 10,000 tokens gets no more in exchange, but still for a password', async () => {
  const { logIn, logInBy, addUser, cloud, clock } = await newIdentity();
  await addUser('bob');
  const { id } = await logIn();
  await cloud.store.write((db) =>
    sql`insert into logins (digest, user_id, roles, audit_id, chain_id, issued_at, expires_at)
      with recursive n(i) as (select 0 union all select i + 1 from n where i < 99)
      select a.i * 100 + b.i, user_id, roles, audit_id, chain_id, issued_at, ${clock.now + 60_000}
      from logins, n a, n b where a.i * 100 + b.i < 9998`.execute(db),
  );
  const exchange = async (token) => (await logInBy('token', { id: token })).status;
  expect([await exchange(id), await exchange(id), (await logIn()).status]).toEqual([201, 429, 201]);
  expect(await exchange((await logIn({ name: 'bob' })).id)).toBe(201);
  clock.now += 60_000;
  expect(await exchange(id)).toBe(201);
});

describe('tokens end', () => {
  const patch = (kind, changes) => (it) => it.manage('PATCH', `${kind}s/${it[kind].id}`, { [kind]: changes });
  const role = (method) => (it) => it.manage(method, `projects/${it.project.id}/users/${it.user.id}/roles/member`);
  const inOrder =
    (...steps) =>
    async (it) => {
      for (const step of steps) await step(it);
    };
  const offAndOn = (kind) => inOrder(patch(kind, { enabled: false }), patch(kind, { enabled: true }));

  test.each([
    ['a new password', patch('user', { password: 'new' }), 201],
    ['a disabled user', patch('user', { enabled: false }), 401],
    ['a disabled project', patch('project', { enabled: false }), 401],
    ['a user that was disabled', offAndOn('user'), 201],
    ['a project that was disabled', offAndOn('project'), 201],
    ['a role that was taken', inOrder(role('DELETE'), role('PUT')), 401],
    ['the user', (it) => it.manage('DELETE', `users/${it.user.id}`), 401],
    ['the project', (it) => it.manage('DELETE', `projects/${it.project.id}`), 401],
  ])('with %s, also those of logins under way', async (_, change, credentialThen) => {
    const it = await newIdentity();
    const { id } = await it.logIn();
    const robot = await it.delegate(id);
    const exchange = () => it.logInBy('token', { id }, { project: { id: it.project.id } });
    const before = await exchange();
    expect(await it.statusWith(before.id)).toBe(200);
    const [racer] = await Promise.all([exchange(), change(it)]);
    for (const token of [id, robot.token, before.id, racer.id ?? id]) expect(await it.statusWith(token)).toBe(401);
    expect([(await robot.logInAgain()).status, await it.statusWith(it.member.token)]).toEqual([credentialThen, 200]);
  });

  test('when revoked, with those that they were exchanged for, and not when the user is renamed', async () => {
    const { logIn, logInBy, send, statusWith, member, admin, manage, user } = await newIdentity();
    const [{ id }, kept] = [await logIn(), await logIn()];
    const child = await logInBy('token', { id });
    const ask = async (token, method, subject) =>
      (await send(token, method, 'auth/tokens', undefined, { subject })).status;
    expect([await ask(member.token, 'GET', id), await ask(member.token, 'DELETE', id)]).toEqual([403, 403]);
    expect([await ask(admin.token, 'HEAD', id), await ask(kept.id, 'DELETE', id)]).toEqual([200, 204]);
    expect([await ask(admin.token, 'GET', id), await ask(admin.token, 'DELETE', member.token)]).toEqual([404, 204]);
    await manage('PATCH', `users/${user.id}`, { user: { name: 'anne' } });
    const statuses = await Promise.all([id, child.id, member.token, kept.id].map((token) => statusWith(token)));
    expect(statuses).toEqual([401, 401, 401, 200]);
  });

  test('when users change their own password, for which they need the old one', async () => {
    const { logIn, send, user, statusWith } = await newIdentity();
    const { id } = await logIn();
    const change = async (original_password) =>
      (await send(id, 'POST', `users/${user.id}/password`, { user: { original_password, password: 'new' } })).status;
    expect([await change('wrong'), await change(PASSWORD), await statusWith(id)]).toEqual([401, 204, 401]);
    expect([(await logIn()).status, (await logIn({ password: 'new' })).status]).toEqual([401, 201]);
  });
});

test('an application credential has at most its maker’s roles, one project, an expiry, and no offspring', async () => {
  const { logIn, logInBy, delegate, addCredential, statusWith, send, credentials, clock, manage, user } =
    await newIdentity();
  const { id } = await logIn();
  const robot = await delegate(id, { roles: [{ name: 'reader' }], expires_at: '2030-01-01T00:10:00' });
  expect([await statusWith(robot.token), await statusWith(robot.token, 'POST')]).toEqual([200, 403]);
  const byName = { name: 'robot', user: { id: user.id }, secret: robot.secret };
  const second = await manage('POST', 'projects', { project: { name: 'second' } });
  await manage('PUT', `projects/${second.id}/users/${user.id}/roles/admin`);
  const answers = [
    await logInBy('application_credential', byName),
    await logInBy('application_credential', { ...byName, secret: 'wrong' }),
    await logInBy('token', { id: robot.token }, { project: { id: second.id } }),
    await addCredential(robot.token, { name: 'child' }),
    await send(robot.token, 'DELETE', `${credentials}/${robot.id}`),
    await addCredential(id, { name: 'boss', roles: [{ name: 'admin' }] }),
    await addCredential(id, { name: 'narrow', access_rules: [{ method: 'GET' }] }),
    await addCredential(id),
  ];
  expect(answers.map(({ status }) => status)).toEqual([201, 401, 403, 403, 403, 400, 400, 409]);
  expect(JSON.stringify((await send(id, 'GET', credentials)).json)).not.toMatch(/secret|scrypt/);
  const lasting = await delegate(id, { name: 'lasting' });
  clock.now += 600_000;
  expect([await statusWith(robot.token), (await robot.logInAgain()).status]).toEqual([401, 401]);
  expect(await statusWith(lasting.token, 'POST')).toBe(201);
  await send(id, 'DELETE', `${credentials}/${lasting.id}`);
  expect([await statusWith(lasting.token), (await lasting.logInAgain()).status]).toEqual([401, 401]);
});

test('no path shows or changes anything of a user or project for a stranger or a colleague', async () => {
  const { cloud, send, logIn, addUser, delegate, user, project, other, dump } = await newIdentity();
  const robot = await delegate((await logIn()).id);
  await addUser('bob');
  const bob = (await logIn({ name: 'bob' })).id;
  const ids = { user: user.id, project: project.id, role: 'member', id: robot.id };
  const before = await dump();
  const open = [];
  for (const { method, path, access } of identityRoutes(cloud)) {
    if (access === 'anyone') continue;
    const url = path.slice('/v3/'.length).replace(/:(\w+)/g, (_, name) => ids[name]);
    const as = (token) => send(token, method, url, method === 'GET' ? undefined : {}, { subject: robot.token });
    expect([(await as('')).status, (await as('wrong')).status], path).toEqual([401, 401]);
    const [stranger, colleague] = [await as(other.token), await as(bob)];
    expect(JSON.stringify(stranger.json), path).not.toMatch(/ann|acme|robot/);
    if (colleague.status !== 403) open.push(`${method} ${path}`);
  }
  expect(await dump()).toEqual(before);
  const forAll = [
    'auth/catalog',
    'auth/domains',
    'auth/system',
    'domains',
    'domains/:id',
    'auth/projects',
    'projects/:project',
    'roles',
    'roles/:role',
  ];
  expect(open).toEqual(forAll.map((path) => `GET /v3/${path}`));
});

test('lists are filtered, and a project can take over the id of `culvert token`', async () => {
  const { manage, member, user, project, logIn, app } = await newIdentity();
  const network = await member.create('networks');
  await manage('POST', 'projects', { project: { id: 'demo', name: 'Demo' } });
  await manage('PUT', `projects/demo/users/${user.id}/roles/reader`);
  const headers = { 'x-auth-token': (await logIn({ scope: { project: { name: 'Demo' } } })).id };
  expect((await app.inject({ url: '/v2.0/networks', headers })).json().networks).toEqual([network]);
  expect(await manage('GET', 'projects?name=acme&enabled=True')).toEqual([project]);
  expect(await manage('GET', 'users?domain_id=elsewhere')).toEqual([]);
  expect(
    await manage('GET', `role_assignments?scope.project.id=${project.id}&effective&include_names=True`),
  ).toMatchObject(
    ['member', 'reader'].map((name) => ({
      role: { name },
      user: { name: 'ann' },
      scope: { project: { name: 'acme' } },
    })),
  );
});

test('a bad request is refused in Keystone’s form, and changes nothing', async () => {
  const { send, admin, dump, user, project } = await newIdentity();
  const before = await dump();
  for (const [method, path, body, code, cause] of [
    ['POST', 'users', { user: { name: 'ann' } }, 409, 'taken'],
    ['POST', 'users', { user: { name: 'x', pasword: 'hunter2' } }, 400, 'pasword'],
    ['POST', 'users', { user: { name: 'x', domain_id: 'other' } }, 400, 'domain_id'],
    ['PATCH', `users/${user.id}`, { user: { password: '' } }, 400, 'password'],
    ['POST', 'projects', { project: { name: 'x', id: project.id } }, 409, 'taken'],
    ['POST', 'projects', { project: { name: 'x'.repeat(256) } }, 400, 'name'],
    ['PUT', `projects/${project.id}/users/${user.id}/roles/king`, undefined, 404, 'role'],
    ['PUT', `projects/none/users/${user.id}/roles/admin`, undefined, 404, 'project'],
    ['POST', 'roles', { role: { name: 'king' } }, 405, 'GET'],
    ['GET', 'groups', undefined, 404, 'nothing'],
    ['POST', 'auth/tokens', { auth: { identity: { methods: ['password'] } } }, 400, 'identity.password'],
    ['POST', 'auth/tokens', { auth: { identity: { methods: ['totp'] } } }, 400, 'methods'],
    ['POST', 'auth/tokens', { auth: 'x'.repeat(20_000) }, 413, '16384'],
  ]) {
    const { json } = await send(admin.token, method, path, body);
    expect(json.error, path).toMatchObject({ code, message: expect.stringContaining(cause) });
  }
  expect(await dump()).toEqual(before);
});

test('the audit log has who changed what of the identity and who tried, and no password', async () => {
  const auditLogFile = join(scratchDir(), 'audit.log');
  const { send, logIn, user, project } = await newIdentity({ auditLogFile });
  await send((await logIn()).id, 'PUT', `projects/${project.id}/users/${user.id}/roles/admin`);
  const text = readFileSync(auditLogFile, 'utf8');
  expect(
    text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { action: 'create_project', resource: 'project', resource_id: project.id, role: 'admin', outcome: 'done' },
    { action: 'create_user', resource_id: user.id, fields: ['name', 'password'] },
    { action: 'create_grant', resource_id: `${user.id}/member`, resource_project_id: project.id },
    { action: 'create_grant', resource_id: `${user.id}/admin`, user_id: user.id, role: 'member', outcome: 'refused' },
  ]);
  expect(text).not.toContain(PASSWORD);
});

test('the audit log has changes that came without a valid token, but strangers cannot fill it', async () => {
  const auditLogFile = join(scratchDir(), 'audit.log');
  const { send, member, user, clock } = await newIdentity({ auditLogFile });
  const records = () => readFileSync(auditLogFile, 'utf8').trim().split('\n').slice(3).map(JSON.parse);
  await send('wrong', 'GET', `users/${user.id}`);
  for (let n = 0; n < 70; n++) await send('wrong', 'DELETE', `users/${user.id}`);
  const refused = { action: 'delete_user', resource_id: user.id, user_id: null, role: null, error: 'Unauthorized' };
  expect(records()).toMatchObject(Array(60).fill(refused));
  await send(member.token, 'PUT', `projects/${'p'.repeat(4000)}/users/${user.id}/roles/admin`);
  clock.now += 60_000;
  await send('', 'DELETE', `users/${user.id}`);
  expect(records().slice(60)).toMatchObject([{ role: 'member', resource_project_id: 'p'.repeat(255) }, refused]);
});

test('the public URL is in links, the catalog and the challenge, whatever the request says', async () => {
  const publicUrl = 'https://cloud.example/vpn';
  const { app, logIn, member } = await newIdentity({ publicUrl });
  await Promise.all([member.create('networks'), member.create('networks')]);
  const documents = [
    (await logIn()).json,
    (await member.send('GET', 'networks?limit=1')).json,
    ...(await Promise.all(['/', '/identity/', '/identity/v3'].map(async (url) => (await app.inject({ url })).json()))),
  ];
  for (const document of documents) {
    expect(new Set(JSON.stringify(document).match(/https?:\/\/[^/"]+(\/vpn)?/g))).toEqual(new Set([publicUrl]));
  }
  const { headers } = await app.inject({ url: '/v2.0/networks' });
  expect(headers['www-authenticate']).toBe(`Keystone uri="${publicUrl}/identity"`);
});
