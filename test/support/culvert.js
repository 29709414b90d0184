// The built program, run as a user runs it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from '../../dist/client/api-client.js';
import { connect, readCloud } from '../../dist/client/clouds.js';
import { namesIn, pidIn, textOf } from '../../dist/lab/files.js';
import { requireSandbox } from '../../dist/lab/sandbox.js';
import { deleteNamespace } from '../../dist/linux/namespaces.js';
import { terminate } from '../../dist/linux/processes.js';
import { waitFor } from '../../dist/runtime/wait.js';

export const BIN = fileURLToPath(new URL('../../bin/culvert.js', import.meta.url));

export function start(file, args, options = {}) {
  const child = spawn(file, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (output.stdout += chunk));
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  // It may have exited before the last of its output is read.
  let closed = false;
  child.on('close', () => (closed = true));
  const done = once(child, 'close').then(([status, signal]) => ({ ...output, status, signal }));
  const says = (pattern) =>
    waitFor(
      `${file} to say ${pattern}`,
      () => {
        const found = pattern.exec(output.stdout + output.stderr);
        if (!found && closed) throw new Error(`It ended: ${output.stdout}${output.stderr}`);
        return found ?? false;
      },
      { timeoutMs: 120_000 },
    );
  return { child, output, done, says };
}

export const startCulvert = (args, options) => start(process.execPath, [BIN, ...args], options);
export const culvert = (args, options) => startCulvert(args, options).done;

export function namespaces() {
  try {
    return readdirSync('/run/netns').sort();
  } catch {
    return [];
  }
}

/** `culvert up` on a state directory of its own. */
export class Box {
  // Longer than a socket's path may be, and with a space.
  #root = mkdtempSync(join(tmpdir(), 'culvert-test-'));
  dir = join(this.#root, `state of the box ${'x'.repeat(60)}`);
  /** The program that it runs from its next start. */
  bin = BIN;
  #runs = [];
  #flags;

  constructor({ bridges = {}, config = '' } = {}) {
    requireSandbox();
    const file = join(this.#root, 'culvert.conf');
    writeFileSync(file, `[DEFAULT]\ndebug = true\n[identity]\npassword_hash_rounds = 4\n[DEFAULT]\n${config}`);
    const mappings = Object.entries(bridges).flatMap(([physnet, bridge]) => [
      '--bridge-mapping',
      `${physnet}:${bridge}`,
    ]);
    this.#flags = ['--state-dir', this.dir, '--config-file', file, ...mappings];
  }

  get log() {
    return this.#runs.map(({ output }) => output.stdout + output.stderr).join('');
  }

  get pid() {
    return this.#runs.at(-1).child.pid;
  }

  /** A restart listens where the first start did, so clients keep working. */
  async start(...flags) {
    const listen = this.url ? new URL(this.url).host : '127.0.0.1:0';
    this.#runs.push(start(process.execPath, [this.bin, 'up', ...this.#flags, '--listen', listen, ...flags]));
    [, this.url] = await this.#runs.at(-1).says(/"url":"([^"]+)"/);
    this.admin ??= await connect(readCloud(join(this.dir, 'clouds.yaml')));
    this.adminToken ??= await this.admin.token();
    return this;
  }

  says(pattern) {
    return this.#runs.at(-1).says(pattern);
  }

  stop(signal = 'SIGTERM') {
    this.#runs.at(-1).child.kill(signal);
    return this.#runs.at(-1).done;
  }

  /** Runs a command on the box's state directory and configuration. */
  command(...args) {
    return start(process.execPath, [this.bin, ...args, ...this.#flags]).done;
  }

  async client(project, role) {
    const { stdout } = await this.command('token', '--project', project, '--role', role);
    return new Client(this.url, stdout.trim());
  }

  routerIds() {
    return namesIn(join(this.dir, 'routers'));
  }

  daemonFile(routerId, extension) {
    return join(this.dir, 'routers', routerId, 'ike', `charon.${extension}`);
  }

  daemonPid(routerId) {
    return pidIn(this.daemonFile(routerId, 'pid'));
  }

  /** The ends of the box's and its daemons' logs, for a test that failed. */
  story() {
    const read = (id) => textOf(this.daemonFile(id, 'log'));
    return [this.log, ...this.routerIds().map(read)].map((text) => text.slice(-4000)).join('\n');
  }

  async destroy() {
    await this.stop('SIGKILL');
    for (const id of this.routerIds()) {
      const pid = this.daemonPid(id);
      if (pid) await terminate(pid, 0);
      await deleteNamespace(`qrouter-${id}`);
    }
    await deleteNamespace('culvert-bridges');
    rmSync(this.#root, { recursive: true });
  }
}
