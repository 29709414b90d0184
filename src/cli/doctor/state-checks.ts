/** What `doctor` finds out about the database, and about the cloud that this host belongs to. */
import { existsSync } from 'node:fs';
import { z } from 'zod';
import { ATTEMPTS, describeRefusal } from '../../agent/upstream/membership.js';
import { exchange } from '../../client/http.js';
import type { Config } from '../../config/options.js';
import { type CloudAnswer, checkCloud, cloudAnswer } from '../../contract/cloud-id.js';
import { SERVER_TOPIC } from '../../contract/methods.js';
import { messageOf, SetupError } from '../../runtime/failure.js';
import { createLog } from '../../runtime/log.js';
import { waitFor } from '../../runtime/wait.js';
import { missingKeyIds } from '../../server/secrets/key-file.js';
import { StorageFault, type StorageFaultKind } from '../../server/store/failures.js';
import { refuseIncompatible, type Schema } from '../../server/store/migrate.js';
import { peekSchema } from '../../server/store/peek.js';
import { routersOnHost } from '../wiring/agent-role.js';
import { checkDatabaseIsOurs } from '../wiring/cloud-state.js';
import { openBus } from '../wiring/connections.js';
import type { Finding } from '../wiring/host-checks.js';
import { urlOf } from '../wiring/server-role.js';
import { keyFileOf, ranUnderStockServer, readCloudId, statePath } from '../wiring/state-dir.js';

const TIMEOUT_MS = 3000;

const REMEDIES: Readonly<Record<StorageFaultKind, string>> = {
  full: 'Free some space.',
  'read-only': 'Make it writable.',
  corrupt: 'Restore a backup.',
  'io-error': 'Check the disk.',
};

export async function checkDatabase(config: Config): Promise<Finding[]> {
  const { databaseUrl, stateDir } = config;
  const path = statePath(stateDir, 'database');
  let schema: Schema;
  try {
    await checkDatabaseIsOurs(config);
    if (databaseUrl) await (await import('../../server/store/mariadb.js')).checkStorage(databaseUrl);
    else if (existsSync(path)) await (await import('../../server/store/sqlite.js')).checkStorage(path);
    else return [];
    schema = await peekSchema(databaseUrl ?? path);
    refuseIncompatible(schema);
    const missing = await missingKeyIds(databaseUrl ?? path, keyFileOf(config));
    if (missing.length > 0) {
      const text = `${keyFileOf(config)} lacks the key ${missing.join(', ')}, which the database needs. Copy the file from where it was last rotated, or restore it.`;
      return [{ level: 'fail', text }];
    }
  } catch (error) {
    if (error instanceof StorageFault) return [{ level: 'fail', text: `${error.message}. ${REMEDIES[error.kind]}` }];
    if (!(error instanceof SetupError)) throw error;
    return [{ level: 'fail', text: messageOf(error) }];
  }
  const healthError = await healthErrorOfServer(config);
  if (healthError)
    return [{ level: 'fail', text: `The running server answers: ${healthError} Its log has the cause.` }];
  const healthy: Finding = { level: 'ok', text: 'The database is sound.' };
  if (schema.applied.length === 0 || schema.pending.length === 0) return [healthy];
  const next = databaseUrl
    ? 'The first server of this release migrates it; take a dump before that.'
    : 'The next start backs it up and migrates it.';
  return [healthy, { level: 'warn', text: `The database is an older Culvert's. ${next}` }];
}

const unavailable = z.object({ NeutronError: z.object({ message: z.string() }) });

/** Some faults show only to a writer, such as a full disk under MariaDB. Nothing secret is sent. */
async function healthErrorOfServer(config: Config): Promise<string | undefined> {
  try {
    const request = { method: 'GET', url: `${urlOf(config, config.bindPort)}/healthz` };
    const { status, text } = await exchange(request, { insecure: true, timeoutMs: TIMEOUT_MS });
    return status === 503 ? unavailable.parse(JSON.parse(text)).NeutronError.message : undefined;
  } catch {
    return undefined;
  }
}

/** Asks the servers whether this host's routers are of their cloud. It asks several times, as they answer in turn. */
export async function checkServersCloud(config: Config): Promise<Finding[]> {
  const router_ids = await routersOnHost(config);
  if (router_ids.length === 0 || (await ranUnderStockServer(config.stateDir))) return [];
  const id = await readCloudId(config.stateDir, 'agentCloudId');
  // A stock agent's files may still be for a stock server, which has no such call.
  if (!id && config.stockFolder) return [];
  const answers: CloudAnswer[] = [];
  const bus = openBus(config, 'agent', createLog('silent'));
  try {
    await waitFor('the broker', () => bus.connected, { timeoutMs: TIMEOUT_MS });
    while (answers.length < ATTEMPTS) {
      const cloud = id ? { id } : { router_ids };
      answers.push(cloudAnswer.parse(await bus.call(SERVER_TOPIC, checkCloud.name, { cloud }, TIMEOUT_MS)));
    }
  } catch (error) {
    const text = `No server says which cloud it is of, as none runs or it is an older one: ${messageOf(error)}`;
    if (answers.length === 0) return [{ level: 'warn', text }];
  } finally {
    await bus.close();
  }
  const other = answers.find(({ accepted }) => !accepted);
  if (other) return [{ level: 'fail', text: describeRefusal(other.server_cloud_id, id) }];
  return [{ level: 'ok', text: "This host's routers and the servers are of the same cloud." }];
}
