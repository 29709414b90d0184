// A pool for Vitest like its own `forks`, except that each file's worker starts inside a new sandbox.
import { once } from 'node:events';
import { join } from 'node:path';
import { spawnInSandbox } from '../../src/lab/sandbox.ts';

const NAME = 'sandbox';

class SandboxWorker {
  name = NAME;
  #options;
  #child;

  constructor(options) {
    this.#options = options;
  }

  async start() {
    const { distPath, execArgv, env } = this.#options;
    // The channel is a file descriptor, which the programs that make the sandbox hand down.
    this.#child = await spawnInSandbox([process.execPath, ...execArgv, join(distPath, 'workers/forks.js')], {
      env,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
      serialization: 'advanced',
    });
  }

  /** Also ends whatever the file's tests have left running. */
  async stop() {
    if (this.#child?.kill('SIGKILL')) await once(this.#child, 'exit');
  }

  send(message) {
    this.#child.send(message);
  }

  on(event, listener) {
    this.#child.on(event, listener);
  }

  off(event, listener) {
    this.#child?.off(event, listener);
  }

  deserialize(message) {
    return message;
  }
}

export const sandboxPool = { name: NAME, createPoolWorker: (options) => new SandboxWorker(options) };
