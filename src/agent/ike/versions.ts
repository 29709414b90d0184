/** Which versions of the daemons the agent knows, and how it says that it does not understand one. Pure. */
import type { EngineName } from '../../model/engines.js';
import { type Down, down } from '../../model/status.js';
import { SetupError } from '../../runtime/failure.js';

/** The releases whose behaviour has been run or read. `newest` includes its patch releases. */
const KNOWN = {
  strongswan: { title: 'strongSwan', oldest: '5.9.5', newest: '6.1' },
  libreswan: { title: 'Libreswan', oldest: '4.10', newest: '5.4' },
} as const;

export function titleOf(engine: EngineName, version: string): string {
  return `${KNOWN[engine].title} ${version}`;
}

export function knownVersions(engine: EngineName): string {
  return titleOf(engine, `${KNOWN[engine].oldest} to ${KNOWN[engine].newest}`);
}

/** A daemon has said something that the agent cannot read. Its SAs may be up all the same. */
export class NotUnderstood extends SetupError {
  override readonly name = 'NotUnderstood';
  /** What tenants are shown. It leaves out the output, which may concern another connection. */
  readonly state: Down;

  constructor(engine: EngineName, version: string, what: string, output: string) {
    const [daemon, excerpt] = [titleOf(engine, version), output.trim().replace(/\s+/g, ' ').slice(0, 300)];
    super(`${daemon} is not understood in ${what}: "${excerpt}". Upgrade Culvert, or use ${knownVersions(engine)}.`);
    this.state = down(
      'daemon_failed',
      `The agent on the router's host does not understand ${daemon}; tell the operator.`,
    );
  }
}

/** The first version number in `text`. */
export function versionIn(engine: EngineName, text: string): string {
  const version = /\d+\.\d[\w.]*/.exec(text)?.[0];
  if (!version) throw new NotUnderstood(engine, 'of unknown version', 'the version that it gives', text);
  return version;
}

/** Compares only as many parts as `release` has, so that 5.4.1 counts as 5.4. */
export function compareVersions(version: string, release: string): number {
  const parts = version.split('.').map((part) => Number.parseInt(part, 10));
  const differences = release.split('.').map((part, index) => (parts[index] || 0) - Number(part));
  return differences.find(Boolean) ?? 0;
}

/** Another version is still used, since each thing that it says is checked. */
export function versionWarnings(engine: EngineName, version: string): string[] {
  const { oldest, newest } = KNOWN[engine];
  if (compareVersions(version, oldest) >= 0 && compareVersions(version, newest) <= 0) return [];
  return [`${titleOf(engine, version)} is untested. Culvert knows ${knownVersions(engine)}.`];
}
