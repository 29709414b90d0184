import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { listOptions } from '../../src/config/options.js';
import { scratchDir } from '../support/api.js';

function load(texts, flags = {}, env = {}) {
  const dir = scratchDir();
  const configFile = [texts].flat().map((text, index) => {
    writeFileSync(join(dir, `${index}.conf`), text);
    return join(dir, `${index}.conf`);
  });
  return loadConfig({ configFile, ...flags }, env);
}

const CLEAN = '[DEFAULT]\nhost = vpn-1\ndebug = true\n[linux_bridge]\nbridge_mappings = a:br-a,b:br-b\n';

test.each([
  ['CRLF and a byte order mark', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  [
    'comments, quotes, colons and True',
    '# note\n[DEFAULT] ; here\nhost: "vpn-1"\n; more\ndebug=True\n[LINUX_BRIDGE]\nbridge_mappings = \'a:br-a, b:br-b,\'',
  ],
  ['indentation', CLEAN.replaceAll('\n', '\n  ')],
  ['a continued value', CLEAN.replace(',', ',\n   ')],
  ['a repeated key', CLEAN.replace('host', 'host = old\nhost')],
  ['substitution', CLEAN.replace('host = vpn-1', 'number = 1\nhost = vpn-$number')],
  [
    "other services' options",
    `${CLEAN}[DEFAULT]\ncore_plugin = ml2\n[nova]\npassword = $x\n[ovs]\nbridge_mappings = c:d`,
  ],
])('a file with %s reads like a clean one', (_, text) => {
  expect(load(text)).toEqual(load(CLEAN));
  expect(load(text)).toMatchObject({
    host: 'vpn-1',
    debug: true,
    bridgeMappings: new Map([
      ['a', 'br-a'],
      ['b', 'br-b'],
    ]),
  });
});

test('later files win, then the environment, then flags', () => {
  const files = ['[DEFAULT]\nstate_path = /one\nbind_port = 1\nhost = h', '[DEFAULT]\nstate_path = /two/$host'];
  expect(load(files)).toMatchObject({ stateDir: '/two/h', bindPort: 1, bindHost: '127.0.0.1' });
  expect(load(files, {}, { CULVERT_STATE_DIR: '/env' }).stateDir).toBe('/env');
  expect(load(files, { stateDir: '/$flag', listen: '[::1]:2' }, { CULVERT_STATE_DIR: '/env' })).toMatchObject({
    stateDir: '/$flag',
    bindHost: '::1',
    bindPort: 2,
  });
});

test.each([
  ['host = a', /0\.conf:1: .*\[DEFAULT\]/],
  ['[DEFAULT]\njust words', /0\.conf:2: expected/],
  ['[DEFAULT]\nbind_port = 80 # http', /:2: invalid bind_port: expected a whole number/],
  ['[DEFAULT]\nstate_path = /srv # big disk', /:2: invalid state_path/],
  ['[DEFAULT]\nagent_down_tme = 5', /Did you mean agent_down_time/],
  ['[DEFAULT]\nipsec_status_check_interval = 5', /in \[ipsec\]/],
  ['[culvret]\nesp = kernel', /in \[culvert\]/],
  ['[culvert]\nforbidden_algorithms = md5', /invalid forbidden_algorithms/],
  ['[DEFAULT]\nhost = $host', /refers to itself/],
  ['[linux_bridge]\nbridge_mappings = a:br,b:br', /only once/],
])('%j is refused', (text, message) => {
  expect(() => load(text)).toThrow(message);
});

test.each([
  [{ listen: '9696' }, /--listen: expected ADDR:PORT/],
  [{ bridgeMapping: ['br-ex'] }, /--bridge-mapping: .*PHYSNET:BRIDGE/],
  [{ configFile: ['/nonexistent.conf'] }, /Cannot read .*nonexistent/],
])('the flags %j are refused', (flags, message) => {
  expect(() => loadConfig(flags)).toThrow(message);
});

test("a database is named as in OpenStack's files, and a mistake never shows the password", () => {
  const databaseOf = (url) => load(`[database]\nconnection = ${url}\n`).databaseUrl;
  expect(databaseOf('mysql+pymysql://vpn:p%40ss%2F@[2001:db8::1]:3307/neutron?charset=utf8&ssl_ca=/ca.pem')).toEqual({
    host: '2001:db8::1',
    port: 3307,
    user: 'vpn',
    password: 'p@ss/',
    database: 'neutron',
    tls: { ca: '/ca.pem' },
  });
  expect(databaseOf('mariadb://vpn@localhost/culvert?unix_socket=/run/db')).toMatchObject({
    port: 3306,
    socketPath: '/run/db',
  });
  for (const url of [
    'mysql://a:hunter2@db',
    'mysql://a:hun/ter2@db/x',
    'mysql://a:hunter2%@db/x',
    'mysql://a:b@db/x?hunter2=1',
    'sqlite:///x',
  ]) {
    expect(() => databaseOf(url)).toThrow(/^(?!.*ter2).*:2: invalid connection: expected/);
  }
});

test("the query of transport_url sets the driver's options", () => {
  const file =
    '[DEFAULT]\ntransport_url = rabbit://mq/?rabbit_quorum_queue=1&ssl=true\n[oslo_messaging_rabbit]\nssl = false\n';
  expect(load(file)).toMatchObject({ rabbit: { quorumQueues: true }, rabbitTls: { on: true } });
});

test('the sample gives the defaults, as it is and with every option uncommented', () => {
  const sample = readFileSync('packaging/culvert.conf', 'utf8');
  const commented = /^#(?=\w+ =)/gm;
  expect(sample.match(commented)).toHaveLength(listOptions().length);
  expect(load(sample)).toEqual(loadConfig({}));
  expect(load(sample.replace(commented, ''))).toEqual(loadConfig({ host: 'vpn-1' }));
});
