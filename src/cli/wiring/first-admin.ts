/** Creates the first admin, and writes its login to the server's clouds.yaml. */
import { randomBytes } from 'node:crypto';
import { cloudsYaml } from '../../client/clouds.js';
import type { Config } from '../../config/options.js';
import { readOrCreatePrivateFile } from '../../runtime/private-file.js';
import { createUserWithRole } from '../../server/identity/accounts.js';
import { newSecret, Passwords } from '../../server/identity/passwords.js';
import { DOMAIN, IDENTITY_PATH, REGION } from '../../server/identity/settings.js';
import type { Store } from '../../server/store/store.js';
import { ownCaFile } from './api-security.js';
import { statePath } from './state-dir.js';

/**
 * Does nothing if the file exists. Where there is a user `admin` already, as on a cluster's second server, the file
 * gets a user of its own: a new password for the old one would break the files that others hold.
 */
export async function writeCloudsYaml(config: Config, store: Store, url: string): Promise<void> {
  let made: { readonly userId: string; readonly text: string } | undefined;
  const kept = await readOrCreatePrivateFile(statePath(config.stateDir, 'clouds'), async () => {
    const password = newSecret();
    const passwordHash = await new Passwords(config.passwordRounds).hash(password);
    for (let name = 'admin'; !made; name = `admin-${randomBytes(4).toString('hex')}`) {
      const user = await store.write((db) =>
        createUserWithRole(db, { name, passwordHash, projectId: 'admin', role: 'admin' }),
      );
      if (!user) continue;
      const auth = {
        auth_url: `${url}${IDENTITY_PATH}/v3`,
        username: name,
        password,
        user_domain_name: DOMAIN.name,
        project_name: user.projectName,
        project_domain_name: DOMAIN.name,
      };
      const cloud = { auth_type: 'password', auth, region_name: REGION, cacert: ownCaFile(config, url) };
      made = { userId: user.id, text: cloudsYaml(cloud) };
    }
    return made.text;
  });
  // Another server on the same directory was faster.
  const unused = made && made.text !== kept && made.userId;
  if (unused) await store.write((db) => db.deleteFrom('users').where('id', '=', unused).execute());
}
