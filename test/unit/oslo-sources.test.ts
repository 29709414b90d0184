import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { loadAgentConfig, loadConfig } from '../../src/config/load.js';
import { scratchDir } from '../support/api.js';

const OVN = '[vpnagent]\nvpn_device_driver = OvnStrongSwanDriver\n';
const host = (name) => `[DEFAULT]\nhost = ${name}\n`;

/** A home folder with these files, which oslo.config searches before /etc. */
function home(files) {
  const HOME = scratchDir();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(HOME, name)), { recursive: true });
    writeFileSync(join(HOME, name), text);
  }
  return { env: { HOME }, at: (name) => join(HOME, name) };
}

test("a stock agent's default folders are read, in order, before its named files", () => {
  const { env, at } = home({
    '.neutron/neutron.conf.d/10.conf': `${host('first')}debug = true\n`,
    '.neutron/neutron.conf.d/20.conf': host('project'),
    'neutron.conf.d/10.conf': '[DEFAULT]\ndebug = false\n',
    'neutron-ovn-vpn-agent.conf.d/10.conf': host('ovn'),
    'ovn.ini': OVN,
    'named.ini': host('named'),
    'empty.ini': '',
  });
  const load = (...names) => loadAgentConfig({ stockServer: true, configFile: names.map(at) }, env);
  expect(load('empty.ini')).toMatchObject({ host: 'project', debug: true });
  expect(load('ovn.ini').host).toBe('ovn');
  expect(load('ovn.ini', 'named.ini').host).toBe('named');
  expect(loadAgentConfig({ configFile: [at('empty.ini')] }, env).debug).toBe(false);
});

test('each of --config-file and --config-dir replaces only the defaults of its own kind', () => {
  const { env, at } = home({
    'neutron.conf': `${OVN}${host('file')}`,
    'neutron.conf.d/10.conf': '[DEFAULT]\ndebug = true\n',
    'given/10.conf': '',
  });
  const load = (flags) => loadAgentConfig({ stockServer: true, ...flags }, env);
  expect(load({})).toMatchObject({ provider: 'ovn', host: 'file', debug: true });
  expect(load({ configDir: [at('given')] })).toMatchObject({ provider: 'ovn', debug: false });
  expect(load({ configFile: [at('given/10.conf')] })).toMatchObject({ provider: 'l3', debug: true });
});

test("a stock agent's files and folders count in the order of the command line", () => {
  const { env, at } = home({ 'dist/10.conf': host('folder'), 'agent.ini': host('file') });
  const flags = { configFile: [at('agent.ini')], configDir: [at('dist')], configPaths: [at('dist'), at('agent.ini')] };
  expect(loadAgentConfig({ ...flags, stockServer: true }, env).host).toBe('file');
  expect(loadAgentConfig(flags, env).host).toBe('folder');
});

test('OS_SECTION__OPTION wins over files and loses to flags, and a fault names the variable', () => {
  const { at } = home({ 'agent.ini': `${host('file')}number = 7\n` });
  const configFile = [at('agent.ini')];
  const env = { OS_DEFAULT__HOST: 'vpn-$number', OS_LINUX_BRIDGE__BRIDGE_MAPPINGS: 'a:br-a', OS_PASSWORD: 'x' };
  expect(loadConfig({ configFile }, env)).toMatchObject({ host: 'vpn-7', bridgeMappings: new Map([['a', 'br-a']]) });
  expect(loadConfig({ configFile, host: 'flag' }, env).host).toBe('flag');
  const stock = { ...env, OS_VPNAGENT__VPN_DEVICE_DRIVER: 'OvnLibreSwanDriver', OS_DATABASE__CONNECTION: 'sqlite://' };
  expect(loadAgentConfig({ configFile }, stock)).toMatchObject({ host: 'vpn-7', engines: ['libreswan'] });
  expect(() => loadConfig({}, { OS_DEFAULT__BIND_PORT: 'x' })).toThrow(/^OS_DEFAULT__BIND_PORT: invalid bind_port/);
});
