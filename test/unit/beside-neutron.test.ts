import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { apiSecurityOf } from '../../src/cli/wiring/api-security.js';
import { loadConfig } from '../../src/config/load.js';
import { placeholderNetwork } from '../../src/server/providers/neutron/placeholders.js';
import { checkNetworkCore } from '../../src/server/store/facts.js';
import { Store } from '../../src/server/store/store.js';
import { newDatabase, scratchDir } from '../support/api.js';

const PROFILE = `[DEFAULT]
auth_strategy = keystone
transport_url = rabbit://u:p@127.0.0.1/
[database]
connection = mysql://u:p@127.0.0.1/culvert
[keystone_authtoken]
auth_url = http://127.0.0.1:5000
username = u
password = p
project_name = service
[culvert]
network_core = neutron
provider = ovn
neutron_url = http://127.0.0.1:9695
`;

function frontFor(text) {
  const file = join(scratchDir(), 'culvert.conf');
  writeFileSync(file, text);
  return apiSecurityOf(loadConfig({ configFile: [file] }));
}

test.each(['auth_strategy', 'transport_url', 'connection', 'provider', 'neutron_url'])(
  'beside Neutron, a server without %s is refused',
  (option) => {
    expect(frontFor(PROFILE).keystone).toBeDefined();
    const without = PROFILE.replace(new RegExp(`^${option} .*\n`, 'm'), '');
    expect(() => frontFor(without)).toThrow(new RegExp(`^network_core = neutron needs .*${option}`));
  },
);

test('a database keeps its network core, even one from before that was written down', async () => {
  const store = await Store.open(await newDatabase());
  onTestFinished(() => store.close());
  await store.write((db) => db.insertInto('networks').values(placeholderNetwork('a', 0)).execute());
  await expect(checkNetworkCore(store, 'neutron')).rejects.toThrow('is for network_core = builtin');
  await checkNetworkCore(store, 'builtin');
});
