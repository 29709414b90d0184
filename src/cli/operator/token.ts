import { existsSync } from 'node:fs';
import { type Flags, loadConfig } from '../../config/load.js';
import type { Role } from '../../model/caller.js';
import { projectId } from '../../model/fields.js';
import { SetupError } from '../../runtime/failure.js';
import { issueToken } from '../../server/identity/tokens.js';
import { print } from '../terminal/output.js';
import { checkDatabaseIsOurs } from '../wiring/cloud-state.js';
import { openForCommand } from '../wiring/open-database.js';
import { makeStateDir, statePath } from '../wiring/state-dir.js';

export async function token(flags: Flags & { readonly project: string; readonly role: Role }): Promise<number> {
  const config = loadConfig(flags, process.env);
  const { stateDir, databaseUrl, tokenLifetimeMs, authStrategy } = config;
  if (authStrategy === 'keystone') throw new SetupError('Tokens come from Keystone here. Run: openstack token issue');
  if (!projectId.safeParse(flags.project).success)
    throw new SetupError('--project: expected 1 to 255 characters, without spaces.');
  if (!databaseUrl) await makeStateDir(stateDir);
  const isNew = !databaseUrl && !existsSync(statePath(stateDir, 'database'));
  if (!databaseUrl) await checkDatabaseIsOurs(config);
  const store = await openForCommand(config);
  if (isNew) process.stderr.write(`culvert: made a new database; the token is for a server on ${stateDir} only.\n`);
  const issued = await issueToken(store, { projectId: flags.project, role: flags.role }, Date.now() + tokenLifetimeMs);
  await store.close();
  print(issued);
  return 0;
}
