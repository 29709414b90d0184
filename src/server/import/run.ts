/**
 * Imports stock VPNaaS's objects from Neutron's database, the source, into Culvert's, the target.
 *
 * It reads a snapshot of the source (`source.ts`), translates it (`translate.ts`), compares it with the target and with
 * the ledger of the last import (`merge.ts`), and writes the difference (`write.ts`). The plan is made twice: first
 * without locks, which is all that a dry run does, and again in the transaction that applies it.
 *
 * Every object and the ledger are written in that one transaction, so an interrupted import changes none of them.
 */
import { Kysely, sql } from 'kysely';
import type { Algorithm } from '../../model/algorithms.js';
import type { DatabaseUrl } from '../../model/database-url.js';
import { messageOf, SetupError } from '../../runtime/failure.js';
import { refuseUnknownFeatures } from '../cluster/feature-uses.js';
import { openSealer, readKeyFile } from '../secrets/key-file.js';
import { checkNetworkCore, checkProvider, factOf } from '../store/facts.js';
import { StoreUnavailable } from '../store/failures.js';
import { mariadbDialect } from '../store/mariadb.js';
import { Store } from '../store/store.js';
import type { Db, Tables } from '../store/tables.js';
import { differencesOf } from './differences.js';
import { keyOf } from './items.js';
import { writeLedger } from './ledger.js';
import { merge, type Plan } from './merge.js';
import type { ImportResult } from './report.js';
import { describeDatabase, readSnapshot, type Snapshot } from './source.js';
import { EMPTY_TARGET, readTarget, type TargetState } from './target.js';
import { type SourceState, translate, unknownColumns } from './translate.js';
import { beyondNeutron } from './way-back.js';
import { lockAll, writePlan } from './write.js';

export interface ImportOptions {
  readonly from: DatabaseUrl;
  readonly to: DatabaseUrl;
  readonly keyFile: string;
  readonly forbiddenAlgorithms: readonly Algorithm[];
  readonly dryRun: boolean;
  /** Called before the first write. */
  readonly prepare: () => Promise<void>;
}

export async function runImport(options: ImportOptions): Promise<ImportResult> {
  const snapshot = await readSnapshot(options.from);
  const source = translate(snapshot);
  const target = await peekTarget(options);
  const planned = planFor(source, target);
  const { add, update, remove, forget } = planned;
  const idle = add.length + update.length + remove.length + forget.length + unrecorded(planned, target).length === 0;
  const plan = options.dryRun || idle ? planned : await applyImport(options, source);
  return {
    plan,
    differences: differencesOf(source, options.forbiddenAlgorithms),
    beyondNeutron: beyondNeutron(target),
    remarks: remarksOn(snapshot),
  };
}

function planFor(source: SourceState, target: TargetState): Plan {
  const plan = merge(source, target);
  const known = [...source.items.keys(), ...source.refused.map(({ about }) => keyOf(about))];
  if (plan.remove.length === 0 || known.some((key) => target.ledger.has(key))) return plan;
  throw new SetupError(
    `That database has none of the objects of the last import, so following it would remove ${plan.remove.length} from Culvert. Nothing was changed. If it is the right one, import into an empty database.`,
  );
}

/** Objects that are equal on both sides but differ from the ledger. Once recorded, they follow Neutron again. */
function unrecorded({ same }: Plan, { ledger }: TargetState): Plan['same'] {
  return same.filter((item) => ledger.get(keyOf(item)) !== item.digest);
}

async function applyImport({ to, keyFile, prepare }: ImportOptions, source: SourceState): Promise<Plan> {
  await prepare();
  const store = await Store.open(to);
  try {
    await checkProvider(store, 'ovn');
    await checkNetworkCore(store, 'neutron');
    const sealer = await openSealer(store, keyFile);
    return await store.write(async (db) => {
      await lockAll(db);
      await refuseUnknownFeatures(db);
      const target = await readTarget(db, sealer);
      const plan = planFor(source, target);
      await writePlan({ db, sealer, now: Date.now(), source, target }, plan);
      const followed = new Set([...plan.add, ...plan.update, ...unrecorded(plan, target)].map(keyOf));
      const after = [...(await readTarget(db, sealer)).items].filter(([key]) => followed.has(key));
      const digests = new Map(after.map(([key, { digest }]) => [key, digest]));
      await writeLedger(db, [...plan.forget, ...plan.remove.map(keyOf)], digests);
      return plan;
    });
  } finally {
    await store.close();
  }
}

/** Reads Culvert's database without `Store.open`, which would create tables even in another service's. */
async function peekTarget({ to, keyFile }: ImportOptions): Promise<TargetState> {
  const reader = new Kysely<Tables>({ dialect: mariadbDialect(to, 'read') });
  try {
    return await reader.transaction().execute(async (db) => {
      const tables = await tablesOf(db);
      if (tables.has('alembic_version') || tables.has('ipsecpeercidrs')) {
        throw new SetupError(
          `[database] connection is ${describeDatabase(to)}, which is OpenStack's. Give Culvert a database of its own.`,
        );
      }
      if (!tables.has('facts')) return EMPTY_TARGET;
      const keyId = await factOf(db, 'psk_key_id');
      if (!keyId) return EMPTY_TARGET;
      if ((await factOf(db, 'network_core')) !== 'neutron') {
        throw new SetupError(`The database ${describeDatabase(to)} is not for network_core = neutron. Use a new one.`);
      }
      const sealer = await readKeyFile(keyFile);
      if (sealer?.holds(keyId)) return readTarget(db, sealer);
      throw new SetupError(`${keyFile} is missing, or is not this database's key. Copy it from a server.`);
    });
  } catch (error) {
    if (error instanceof SetupError && !(error instanceof StoreUnavailable)) throw error;
    throw new SetupError(
      `Cannot read Culvert's database ${describeDatabase(to)}. ${messageOf(error)}. Check [database] connection.`,
    );
  } finally {
    await reader.destroy();
  }
}

async function tablesOf(db: Db): Promise<Set<string>> {
  const query = sql<{
    name: string;
  }>`select table_name as name from information_schema.tables where table_schema = database()`;
  return new Set((await query.execute(db)).rows.map(({ name }) => name));
}

function remarksOn(snapshot: Snapshot): string[] {
  const columns = unknownColumns(snapshot);
  const limits = snapshot('quotas').filter(({ limit }) => Number(limit) >= 0);
  const projects = [...new Set(limits.map(({ project_id }) => JSON.stringify(project_id)))];
  return [
    ...(columns.length > 0
      ? [`These columns are unknown to Culvert, and are left behind: ${columns.join(', ')}.`]
      : []),
    ...(projects.length > 0
      ? [`Neutron's VPN quotas are not taken, and Culvert's [quotas] apply to: ${projects.join(', ')}.`]
      : []),
  ];
}
