// The command line, as a user of a lab runs it.
import { join } from 'node:path';
import { BIN, culvert, start, startCulvert } from './culvert.js';

export function commandsOf({ lab }, env = {}) {
  const options = {
    env: { ...process.env, OS_CLOUD: 'culvert', OS_CLIENT_CONFIG_FILE: join(lab.stateDir, 'clouds.yaml'), ...env },
  };
  const pipe = (input, ...args) => {
    const { child, done } = startCulvert(args, { ...options, stdio: 'pipe' });
    child.stdin.end(input);
    return done;
  };
  const inShell = (rest) =>
    start('bash', ['-o', 'pipefail', '-c', `"$0" "$1" ${rest}`, process.execPath, BIN], options).done;
  return { inShell, pipe, run: (...args) => culvert(args, options), start: (...args) => startCulvert(args, options) };
}

/** A token of the lab's built-in identity. */
export async function tokenFor({ lab }, project, role) {
  const flags = ['--config-file', lab.configFile, '--state-dir', lab.stateDir, '--project', project, '--role', role];
  return (await culvert(['token', ...flags])).stdout.trim();
}
