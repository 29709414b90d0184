/** An import from beginning to end. It is one transaction, so wherever it is cut off it has done all or nothing. */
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
import type { Outcome } from './report.js';
import { placeOf, readSnapshot, type Snapshot } from './source.js';
import { NOTHING_YET, type Present, readPresent } from './target.js';
import { type Stock, translate, unknownColumns } from './translate.js';
import { claimAll, writePlan } from './write.js';

export interface Errand {
  readonly from: DatabaseUrl;
  readonly to: DatabaseUrl;
  readonly keyFile: string;
  readonly forbiddenAlgorithms: readonly Algorithm[];
  readonly dryRun: boolean;
  /** Called before the first write. */
  readonly prepare: () => Promise<void>;
}

export async function runImport(errand: Errand): Promise<Outcome> {
  const snapshot = await readSnapshot(errand.from);
  const stock = translate(snapshot);
  const present = await peek(errand);
  const planned = planFor(stock, present);
  const { add, update, remove, forget } = planned;
  const idle = add.length + update.length + remove.length + forget.length + unrecorded(planned, present).length === 0;
  const plan = errand.dryRun || idle ? planned : await carryOut(errand, stock);
  return { plan, differences: differencesOf(stock, errand.forbiddenAlgorithms), remarks: remarksOn(snapshot) };
}

function planFor(stock: Stock, present: Present): Plan {
  const plan = merge(stock, present);
  const known = [...stock.items.keys(), ...stock.refused.map(({ about }) => keyOf(about))];
  if (plan.remove.length === 0 || known.some((key) => present.ledger.has(key))) return plan;
  throw new SetupError(
    `That database has none of the objects of the last import, so following it would remove ${plan.remove.length} from Culvert. Nothing was changed. If it is the right one, import into an empty database.`,
  );
}

/** What is the same on both sides follows Neutron again, whoever made it so. */
function unrecorded({ same }: Plan, { ledger }: Present): Plan['same'] {
  return same.filter((item) => ledger.get(keyOf(item)) !== item.digest);
}

async function carryOut({ to, keyFile, prepare }: Errand, stock: Stock): Promise<Plan> {
  await prepare();
  const store = await Store.open(to);
  try {
    await checkProvider(store, 'ovn');
    await checkNetworkCore(store, 'neutron');
    const sealer = await openSealer(store, keyFile);
    return await store.write(async (db) => {
      await claimAll(db);
      await refuseUnknownFeatures(db);
      const present = await readPresent(db, sealer);
      const plan = planFor(stock, present);
      await writePlan({ db, sealer, now: Date.now(), stock, present }, plan);
      const followed = new Set([...plan.add, ...plan.update, ...unrecorded(plan, present)].map(keyOf));
      const after = [...(await readPresent(db, sealer)).items].filter(([key]) => followed.has(key));
      const digests = new Map(after.map(([key, { digest }]) => [key, digest]));
      await writeLedger(db, [...plan.forget, ...plan.remove.map(keyOf)], digests);
      return plan;
    });
  } finally {
    await store.close();
  }
}

/** Reads Culvert's database without `Store.open`, which would make tables in it, whoever's it is. */
async function peek({ to, keyFile }: Errand): Promise<Present> {
  const reader = new Kysely<Tables>({ dialect: mariadbDialect(to, 'read') });
  try {
    return await reader.transaction().execute(async (db) => {
      const tables = await tablesOf(db);
      if (tables.has('alembic_version') || tables.has('ipsecpeercidrs')) {
        throw new SetupError(
          `[database] connection is ${placeOf(to)}, which is OpenStack's. Give Culvert a database of its own.`,
        );
      }
      if (!tables.has('facts')) return NOTHING_YET;
      const keyId = await factOf(db, 'psk_key_id');
      if (!keyId) return NOTHING_YET;
      if ((await factOf(db, 'network_core')) !== 'neutron') {
        throw new SetupError(`The database ${placeOf(to)} is not for network_core = neutron. Use a new one.`);
      }
      const sealer = await readKeyFile(keyFile);
      if (sealer?.holds(keyId)) return readPresent(db, sealer);
      throw new SetupError(`${keyFile} is missing, or is not this database's key. Copy it from a server.`);
    });
  } catch (error) {
    if (error instanceof SetupError && !(error instanceof StoreUnavailable)) throw error;
    throw new SetupError(
      `Cannot read Culvert's database ${placeOf(to)}. ${messageOf(error)}. Check [database] connection.`,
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
