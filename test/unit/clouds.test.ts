import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { writeCloudsYaml } from '../../src/cli/wiring/first-admin.js';
import { cloudOfEnvironment, connect, readCloud } from '../../src/client/clouds.js';
import { loadConfig } from '../../src/config/load.js';
import { network } from '../../src/model/network.js';
import { scratchDir } from '../support/api.js';
import { newIdentity, PASSWORD } from '../support/identity.js';

async function listening() {
  const identity = await newIdentity();
  onTestFinished(() => identity.app.close());
  return { ...identity, url: await identity.app.listen({ host: '127.0.0.1', port: 0 }) };
}

function fileOf(text) {
  const file = join(scratchDir(), 'clouds.yaml');
  writeFileSync(file, text);
  return file;
}

const projectOf = async (cloud) => (await (await connect(cloud)).create(network, {})).project_id;

test('each clouds.yaml that is written has an admin of its own, and none breaks another', async () => {
  const { cloud, url, manage } = await listening();
  const stateDir = scratchDir();
  const file = join(stateDir, 'clouds.yaml');
  const write = () => writeCloudsYaml({ ...loadConfig({ stateDir }), passwordRounds: 4 }, cloud.store, url);
  await write();
  const [first, text] = [readCloud(file), readFileSync(file, 'utf8')];
  await write();
  expect([first.auth.username, readFileSync(file, 'utf8')]).toEqual(['admin', text]);
  rmSync(file);
  await manage('PATCH', 'projects/admin', { project: { name: 'operators' } });
  await Promise.all([write(), write()]);
  expect((await manage('GET', 'users')).map(({ name }) => name)).toEqual([
    'admin',
    readCloud(file).auth.username,
    'ann',
  ]);
  expect(await projectOf(readCloud(file))).toBe('admin');
  expect(await projectOf({ auth: { ...first.auth, project_name: 'operators' } })).toBe('admin');
});

test('a token, a password and an application credential all lead to the API', async () => {
  const { url, member, project, logIn, delegate } = await listening();
  const OS_AUTH_URL = `${url}/identity`;
  const robot = await delegate((await logIn()).id);
  const old = fileOf(
    `clouds:\n  culvert:\n    auth_type: admin_token\n    auth:\n      endpoint: "${url}"\n      token: "${member.token}"\n`,
  );
  const password = { OS_AUTH_URL, OS_USERNAME: 'ann', OS_PASSWORD: PASSWORD, OS_PROJECT_NAME: 'acme' };
  const environments = [
    { OS_CLOUD: 'culvert', OS_CLIENT_CONFIG_FILE: old },
    { OS_TOKEN: member.token, OS_ENDPOINT: `${url}/v2.0/` },
    { ...password, OS_PROJECT_NAME: '', OS_TOKEN: member.token },
    { OS_AUTH_URL, OS_TOKEN: (await logIn()).id },
    password,
    { OS_AUTH_URL, OS_APPLICATION_CREDENTIAL_ID: robot.id, OS_APPLICATION_CREDENTIAL_SECRET: robot.secret },
  ];
  const projects = await Promise.all(environments.map((env) => projectOf(cloudOfEnvironment(env))));
  expect(projects).toEqual(['demo', 'demo', 'demo', project.id, project.id, project.id]);
  await expect(connect(cloudOfEnvironment(password), 'localhost:9696')).rejects.toThrow('is not a URL');
  expect(cloudOfEnvironment({ OS_AUTH_URL })).toBeUndefined();
  await expect(connect(cloudOfEnvironment({ ...password, OS_REGION_NAME: 'Two' }))).rejects.toThrow(
    'no network endpoint',
  );
  await expect(connect(cloudOfEnvironment({ ...password, OS_PASSWORD: 'wrong' }))).rejects.toThrow('answered 401');
});

test('clouds.yaml is read as people write it, and a fault in it is named without its text', () => {
  const merged = 'base: &base {password: 0123}\r\nclouds:\r\n  culvert:\r\n    auth:\r\n      <<: *base # shared\r\n';
  expect(readCloud(fileOf(`\ufeff${merged}`)).auth).toEqual({ password: '0123' });
  expect(readCloud(fileOf(`# Ours\r${merged.replaceAll('\n', '')}`)).auth).toEqual({ password: '0123' });
  expect(() => readCloud(fileOf('clouds:\n  culvert:\n    password: a: hunter2\n'))).toThrow(
    /line 3 is not valid YAML\.$/,
  );
  expect(() => readCloud(fileOf('clouds:\n  culvert:\n    password: *hunter2\n'))).toThrow(
    /: it has an alias that cannot be followed\. Quote a value that starts with \*\.$/,
  );
  expect(() => readCloud(fileOf('clouds: {other: {auth: {}}}'))).toThrow('no cloud "culvert"');
});

test.each([
  ['UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
  ['UTF-16 without its mark', (text) => Buffer.from(text, 'utf16le')],
  ['Windows-1252', (text) => Buffer.from(text.replace('secret', 'sécret'), 'latin1')],
])('a clouds.yaml in %s is refused for its encoding', (_, encode) => {
  const file = fileOf(encode('clouds:\n  culvert:\n    auth: {password: secret}\n'));
  expect(() => readCloud(file)).toThrow(/clouds\.yaml is not UTF-8; save it as UTF-8\. .*UTF-16/);
});
