/** Defaults, then files in order, then the environment, then flags: the last to set an option wins. */
import { readFileSync } from 'node:fs';
import { distance } from 'fastest-levenshtein';
import { messageOf, SetupError } from '../runtime/failure.js';
import { type Entry, parseIni } from './ini.js';
import { type Config, declareOptions, listOptions } from './options.js';

export interface Flags {
  readonly configFile?: readonly string[];
  readonly stateDir?: string;
  readonly host?: string;
  readonly listen?: string;
  readonly provider?: string;
  readonly bridgeMapping?: readonly string[];
}

export function loadConfig(flags: Flags, env: NodeJS.ProcessEnv = {}): Config {
  const files = flags.configFile ?? (env.CULVERT_CONFIG_FILE ? [env.CULVERT_CONFIG_FILE] : []);
  const fromFiles = files.flatMap((file) => parseIni(file, readConfigFile(file)));
  for (const entry of fromFiles) checkSpelling(entry);
  const overrides = overridesOf(flags, env);
  const config = read(fromFiles, overrides);
  // As in oslo.messaging, the URL's query sets the options of the driver.
  const inUrl = Object.entries(config.transportUrl?.query ?? {}).map(
    ([name, value]): Entry => ({ place: 'transport_url', section: 'oslo_messaging_rabbit', name, value }),
  );
  return inUrl.length > 0 ? read(fromFiles, [...overrides, ...inUrl]) : config;
}

function read(fromFiles: readonly Entry[], overrides: readonly Entry[]): Config {
  const entries = [...fromFiles, ...overrides];
  return declareOptions((option) => {
    const entry = find(entries, option.section, option.name);
    if (!entry) return option.read(option.default);
    try {
      return option.read(overrides.includes(entry) ? entry.value : substitute(entry, entries));
    } catch (error) {
      throw new SetupError(`${entry.place}: invalid ${option.name}: ${messageOf(error).replace(/\.$/, '')}.`);
    }
  });
}

function readConfigFile(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    throw new SetupError(`Cannot read the configuration file ${file}: ${messageOf(error)}`);
  }
}

function overridesOf(flags: Flags, env: NodeJS.ProcessEnv): Entry[] {
  const listen = flags.listen === undefined ? [] : /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(flags.listen);
  if (!listen) throw new SetupError('--listen: expected ADDR:PORT, such as 127.0.0.1:9696 or [::1]:9696.');
  const overrides = [
    ['CULVERT_STATE_DIR', 'DEFAULT', 'state_path', env.CULVERT_STATE_DIR || undefined],
    ['--state-dir', 'DEFAULT', 'state_path', flags.stateDir],
    ['--host', 'DEFAULT', 'host', flags.host],
    ['--provider', 'culvert', 'provider', flags.provider],
    ['--listen', 'DEFAULT', 'bind_host', listen[1] ?? listen[2]],
    ['--listen', 'DEFAULT', 'bind_port', listen[3]],
    ['--bridge-mapping', 'linux_bridge', 'bridge_mappings', flags.bridgeMapping?.join(',')],
  ] as const;
  return overrides.flatMap(([place, section, name, value]) =>
    value === undefined ? [] : { place, section, name, value },
  );
}

function find(entries: readonly Entry[], section: string, name: string): Entry | undefined {
  return entries.findLast((entry) => entry.section === section && entry.name === name);
}

/** `$name`, `${name}` and `${section.name}` stand for other options; `$$` is a dollar sign. */
function substitute(entry: Entry, entries: readonly Entry[], within: readonly Entry[] = []): string {
  if (within.includes(entry)) throw new Error('it refers to itself');
  return entry.value.replace(
    /\$\$|\\\$|\$([a-z_]\w*)|\$\{(?:(\w+)\.)?(\w+)\}/gi,
    (_, bare?: string, group?: string, braced?: string) => {
      const name = bare ?? braced;
      if (name === undefined) return '$';
      for (const section of group ? [group] : [entry.section, 'DEFAULT']) {
        const other = find(entries, section, name);
        if (other) return substitute(other, entries, [...within, entry]);
        const declared = listOptions().find((option) => option.section === section && option.name === name);
        if (declared) return declared.default;
      }
      throw new Error('a $ in it names no option; write $$ for a dollar sign');
    },
  );
}

/** A file may be shared with OpenStack services, so an unknown option is refused only if it looks like ours. */
function checkSpelling({ section, name, place }: Entry): void {
  const options = listOptions();
  if (options.some((option) => option.section === section && option.name === name)) return;
  const [nearest] = options
    .map((option) => ({
      option,
      off: distance(name.toLowerCase(), option.name),
      sectionOff: distance(section, option.section),
    }))
    .sort((a, b) => a.off - b.off || a.sectionOff - b.sectionOff);
  if (!nearest) return;
  const { option, off, sectionOff } = nearest;
  const misspelt = sectionOff <= 2 && off <= (name.length > 8 ? 2 : 1);
  const misplaced = off === 0 && section === 'DEFAULT' && name.includes('_');
  if (misspelt || misplaced || section === 'culvert') {
    throw new SetupError(
      `${place}: [${section}] has no option ${name}. Did you mean ${option.name} in [${option.section}]?`,
    );
  }
}
