import { mkdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createRecorder } from '../../src/runtime/log.js';
import { CONNECTIONS, newServer, newSite, scratchDir } from '../support/api.js';
import { newIdentity } from '../support/identity.js';

const recordsIn = (path) => readFileSync(path, 'utf8').split('\n').filter(Boolean).map(JSON.parse);

test('the audit log says who changed what and who was refused, and holds no value', async () => {
  const auditLogFile = join(scratchDir(), 'audit.log');
  const { cloud, admin, member, reader, other, usual } = await newSite({ auditLogFile });
  renameSync(auditLogFile, `${auditLogFile}.1`);

  const created = await member.post(CONNECTIONS, { ...usual, psk: 'hunter2' });
  const { id } = created.json.ipsec_site_connection;
  await member.get(`${CONNECTIONS}/${id}`);
  await admin.update(CONNECTIONS, id, { psk: 'hunter3', mtu: '1500', name: 'hunter4' });
  await reader.put(CONNECTIONS, id, { psk: 'hunter5' });
  await member.put(CONNECTIONS, id, { hunter6: 'x', mtu: 1400 });
  await other.send('DELETE', `${CONNECTIONS}/${id}%0A`);
  await member.remove(CONNECTIONS, id);
  await admin.update('quotas', 'demo', { router: 4 });
  cloud.provider = { ...cloud.provider, record: () => Promise.reject(new TypeError('hunter7')) };
  await member.post('routers', { name: 'r' });

  const [first, ...rest] = recordsIn(auditLogFile);
  expect({ ...first, fields: first.fields.sort() }).toMatchObject({
    time: expect.stringMatching(/^2030-01-01T/),
    request_id: created.headers['x-openstack-request-id'],
    project_id: 'demo',
    role: 'member',
    action: 'create_ipsec_site_connection',
    resource: 'ipsec_site_connection',
    resource_id: id,
    resource_project_id: 'demo',
    fields: Object.keys(usual).sort(),
    outcome: 'done',
    error: null,
  });
  const columns = ['project_id', 'role', 'action', 'resource_id', 'resource_project_id', 'fields', 'outcome', 'error'];
  const [update, remove] = ['update', 'delete'].map((verb) => `${verb}_ipsec_site_connection`);
  expect(rest.map((record) => columns.map((column) => record[column]))).toEqual([
    ['admin', 'admin', update, id, 'demo', ['psk', 'name'], 'done', null],
    ['demo', 'reader', update, id, 'demo', ['psk'], 'refused', 'PolicyNotAuthorized'],
    ['demo', 'member', update, id, null, ['mtu'], 'refused', 'HTTPBadRequest'],
    ['other', 'member', remove, `${id}\n`, null, [], 'refused', 'IPsecSiteConnectionNotFound'],
    ['demo', 'member', remove, id, 'demo', [], 'done', null],
    ['admin', 'admin', 'update_quota', 'demo', 'demo', ['router'], 'done', null],
    ['demo', 'member', 'create_router', null, 'demo', ['name'], 'failed', 'TypeError'],
  ]);
  expect(readFileSync(auditLogFile, 'utf8')).not.toMatch(new RegExp(`hunter|${member.token}`));
  expect(statSync(auditLogFile).mode & 0o777).toBe(0o600);
});

test('an audit log that cannot be written stops the start, and later is reported without failing the change', async () => {
  await expect(newServer({ auditLogFile: join(scratchDir(), 'none/audit.log') })).rejects.toThrow('audit_log_file');

  const auditLogFile = join(scratchDir(), 'audit.log');
  const { cloud, member } = await newServer({ auditLogFile });
  const messages = [];
  cloud.log = createRecorder(messages);
  renameSync(auditLogFile, `${auditLogFile}.1`);
  mkdirSync(auditLogFile);
  await member.create('routers');
  expect(messages).toEqual([expect.stringContaining('Cannot write the audit log')]);
});

test('a change that is turned away for its token is in the audit log', async () => {
  const auditLogFile = join(scratchDir(), 'audit.log');
  const { logIn, statusWith, user } = await newIdentity({ auditLogFile });
  const unscoped = (await logIn({ scope: 'unscoped' })).id;
  renameSync(auditLogFile, `${auditLogFile}.1`);
  for (const method of ['GET', 'POST']) for (const token of ['wrong', unscoped]) await statusWith(token, method);
  expect(recordsIn(auditLogFile)).toMatchObject([
    { action: 'create_network', resource: 'network', user_id: null, outcome: 'refused', error: 'Unauthorized' },
    { action: 'create_network', user_id: user.id, project_id: null, role: null, error: 'PolicyNotAuthorized' },
  ]);
});
