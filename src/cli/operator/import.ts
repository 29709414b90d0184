/** `culvert import`: finds Neutron's database, runs `server/import/run.ts`, and prints its report. */
import { readEntries } from '../../config/files.js';
import { keyOf } from '../../config/ini.js';
import { type Flags, loadConfig } from '../../config/load.js';
import { defaultPaths } from '../../config/oslo-sources.js';
import { substitute } from '../../config/substitution.js';
import { type DatabaseUrl, parseDatabaseUrl } from '../../model/database-url.js';
import { messageOf, SetupError } from '../../runtime/failure.js';
import { formatReport } from '../../server/import/report.js';
import { runImport } from '../../server/import/run.js';
import { refuseOlderDatabase } from '../wiring/open-database.js';
import { keyFileOf, makeStateDir } from '../wiring/state-dir.js';

interface ImportFlags extends Flags {
  readonly from?: string;
  readonly fromConfig?: readonly string[];
  readonly dryRun?: boolean;
}

const SOME_NOT_TAKEN = 2;

export async function importStock(flags: ImportFlags): Promise<number> {
  const from = sourceOf(flags, process.env);
  const config = loadConfig(flags, process.env);
  if (!config.databaseUrl || config.networkCore !== 'neutron' || config.provider !== 'ovn') {
    throw new SetupError(
      "Give the --config-file of Culvert's server: it needs [database] connection, and in [culvert], network_core = neutron and provider = ovn.",
    );
  }
  const to = config.databaseUrl;
  const dryRun = Boolean(flags.dryRun);
  const outcome = await runImport({
    from,
    to,
    keyFile: keyFileOf(config),
    forbiddenAlgorithms: config.forbiddenAlgorithms,
    dryRun,
    prepare: () => refuseOlderDatabase(to).then(() => makeStateDir(config.stateDir)),
  });
  process.stdout.write(formatReport(outcome, dryRun));
  return outcome.plan.refused.length > 0 ? SOME_NOT_TAKEN : 0;
}

function sourceOf({ from, fromConfig }: ImportFlags, env: NodeJS.ProcessEnv): DatabaseUrl {
  if (from !== undefined) return parse('--from', () => from);
  if (fromConfig) {
    // Neutron reads these folders unasked, before the files that it is given.
    const paths = [...defaultPaths(['neutron.conf.d', 'neutron-server.conf.d'], env), ...fromConfig];
    const settings = new Map(paths.flatMap(readEntries).map((entry) => [keyOf(entry), entry]));
    const setting = settings.get(keyOf({ section: 'database', name: 'connection' }));
    if (!setting) throw new SetupError(`Found no [database] connection in ${paths.join(', ')}.`);
    return parse(setting.place, () => substitute(setting, settings));
  }
  const { CULVERT_IMPORT_FROM: url } = env;
  if (url) return parse('CULVERT_IMPORT_FROM', () => url);
  throw new SetupError("Name Neutron's database with --from-config, --from or CULVERT_IMPORT_FROM.");
}

function parse(place: string, text: () => string): DatabaseUrl {
  try {
    // DevStack adds a plugin of SQLAlchemy's, which counts queries.
    return parseDatabaseUrl(text().replace(/(?<=[?&])plugin=\w+&?/g, ''));
  } catch (error) {
    throw new SetupError(`${place}: invalid database URL: ${messageOf(error)}.`);
  }
}
