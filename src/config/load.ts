/** Defaults, then files in order, then the environment, then flags: the last to set an option wins. */
import { join } from 'node:path';
import { messageOf, SetupError } from '../runtime/failure.js';
import type { TransportUrl } from '../wire/oslo/transport-url.js';
import { readEntries } from './files.js';
import { type Entry, keyOf } from './ini.js';
import { type Config, declareOptions, listOptions } from './options.js';
import { defaultPaths, environmentEntries } from './oslo-sources.js';
import { asStockAgent, namesStockDriver, stockProgramOf } from './stock-options.js';
import { type Setting, substitute } from './substitution.js';
import { checkTypos, findMisplaced } from './typos.js';

export interface Flags {
  readonly configFile?: readonly string[];
  readonly configDir?: readonly string[];
  /** Both of these, in the order of the command line. */
  readonly configPaths?: readonly string[];
  readonly stateDir?: string;
  readonly host?: string;
  readonly listen?: string;
  readonly metricsListen?: string;
  readonly provider?: string;
  readonly bridgeMapping?: readonly string[];
  readonly stockServer?: boolean;
}

export function loadConfig(flags: Flags, env: NodeJS.ProcessEnv = {}): Config {
  const fromFiles = entriesOf(flags, env);
  checkTypos(fromFiles, listOptions());
  return resolve(fromFiles, overridesOf(flags, env));
}

/** Whether an agent would take the files for a stock agent's. */
export function hasStockFiles(flags: Flags, env: NodeJS.ProcessEnv): boolean {
  return flags.stockServer === true || namesStockDriver(entriesOf(flags, env));
}

/** A stock agent's files are read alike under either server, so that a change of server finds the same state. */
export function loadAgentConfig(flags: Flags, env: NodeJS.ProcessEnv = {}): Config {
  if (!hasStockFiles(flags, env)) return loadConfig(flags, env);
  const fromFiles = asStockAgent(stockEntriesOf(flags, env));
  const [ours, overrides] = [fromFiles.filter(({ section }) => section === 'culvert'), overridesOf(flags, env)];
  checkTypos(ours, listOptions());
  const config = resolve(
    fromFiles,
    overrides.filter(({ name }) => name !== 'state_path'),
  );
  // `state_path` is Neutron's folder, where names such as `lock` are taken.
  const given = overrides.some(({ name }) => name === 'state_path');
  return { ...config, stateDir: given ? resolve(fromFiles, overrides).stateDir : join(config.stateDir, 'culvert') };
}

function resolve(fromFiles: readonly Entry[], overrides: readonly Entry[]): Config {
  const config = read(fromFiles, overrides);
  // As in oslo.messaging, a URL's query sets the options of the driver, for that URL alone.
  const withQueryOf = (url: TransportUrl | Error | undefined): Config => {
    const inUrl = Object.entries(url && 'query' in url ? url.query : {}).map(
      ([name, value]): Entry => ({ place: 'transport_url', section: 'oslo_messaging_rabbit', name, value }),
    );
    return inUrl.length > 0 ? read(fromFiles, [...overrides, ...inUrl]) : config;
  };
  const { notifications } = withQueryOf(config.notifications.url ?? config.transportUrl);
  return { ...withQueryOf(config.transportUrl), notifications };
}

/** Warnings about the files. None is a reason to refuse them. */
export function configWarnings(flags: Flags, env: NodeJS.ProcessEnv): string[] {
  return findMisplaced(entriesOf(flags, env), listOptions());
}

function entriesOf(flags: Flags, env: NodeJS.ProcessEnv): Entry[] {
  return [...namedPaths(flags, env).flatMap(readEntries), ...environmentEntries(env)];
}

function namedPaths({ configFile, configDir = [] }: Flags, env: NodeJS.ProcessEnv): string[] {
  return [...(configFile ?? (env.CULVERT_CONFIG_FILE ? [env.CULVERT_CONFIG_FILE] : [])), ...configDir];
}

/** What a stock agent would read with the same flags, in its order. Each flag replaces the defaults of its own kind. */
function stockEntriesOf(flags: Flags, env: NodeJS.ProcessEnv): Entry[] {
  const { configFile, configDir, configPaths } = flags;
  const named = [
    ...((configFile && configPaths) ?? namedPaths(flags, env)).flatMap(readEntries),
    ...environmentEntries(env),
  ];
  const endings = [...(configFile || env.CULVERT_CONFIG_FILE ? [] : ['conf']), ...(configDir ? [] : ['conf.d'])];
  const withDefaults = (...programs: string[]): Entry[] => {
    const names = endings.flatMap((ending) => programs.map((program) => `${program}.${ending}`));
    return [...defaultPaths(names, env).flatMap(readEntries), ...named];
  };
  return withDefaults('neutron', stockProgramOf(withDefaults('neutron')));
}

function read(fromFiles: readonly Entry[], overrides: readonly Entry[]): Config {
  const literal = (entry: Entry): Setting => ({ ...entry, literal: true });
  const defaults = listOptions().map(({ section, name, default: value }) =>
    literal({ section, name, value, place: 'the default' }),
  );
  const settings = new Map<string, Setting>(
    [...defaults, ...fromFiles, ...overrides.map(literal)].map((each) => [keyOf(each), each]),
  );
  return declareOptions((option) => {
    const setting = settings.get(keyOf(option));
    if (!setting) return option.read(option.default);
    try {
      const repeated = option.repeatable && !setting.inEnvironment;
      const lines = repeated ? fromFiles.filter((each) => keyOf(each) === keyOf(option)) : [setting];
      return option.read(checkText(lines.map((line) => substitute(line, settings)).join('\n')));
    } catch (error) {
      const hint = !setting.literal && /\s[#;]/.test(setting.value) ? ' A comment needs a line of its own.' : '';
      throw new SetupError(`${setting.place}: invalid ${option.name}: ${messageOf(error).replace(/\.$/, '')}.${hint}`);
    }
  });
}

/** Refuses text that would be accepted as a path or a password, but is not what the operator meant. */
function checkText(text: string): string {
  if (text.includes('\ufffd')) throw new Error('it is not UTF-8; save the file as UTF-8');
  if (text === '<None>') throw new Error("<None> is how OpenStack's samples show an unset option; remove the line");
  if (/^[‘“„].*[’”“]$/s.test(text)) throw new Error('it has typographic quotes; use straight ones, or none');
  return text;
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
    ['--metrics-listen', 'metrics', 'listen', flags.metricsListen],
    ['--bridge-mapping', 'linux_bridge', 'bridge_mappings', flags.bridgeMapping?.join(',')],
  ] as const;
  return overrides.flatMap(([place, section, name, value]) =>
    value === undefined ? [] : { place, section, name, value },
  );
}
