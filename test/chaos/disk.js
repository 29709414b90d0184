import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../../dist/linux/run.js';

const SIZE = 8 * 1024 * 1024;

/** A small file system for an agent's state directory. It must be mounted before the agent starts. */
export class Disk {
  #path;
  #readOnlyView;
  #filler;

  constructor({ machine }) {
    this.#path = join(machine.dir, 'state');
    this.#readOnlyView = join(machine.dir, 'read-only');
    this.#filler = join(this.#path, 'filler');
  }

  async mount() {
    for (const path of [this.#path, this.#readOnlyView]) mkdirSync(path);
    // Shared, so that what is mounted over it later shows in the agent's mount namespace too.
    await run('mount', ['-n', '-t', 'tmpfs', '-o', `size=${SIZE},mode=700`, '--make-shared', 'tmpfs', this.#path]);
    await run('mount', ['-n', '--bind', '-o', 'ro', '--make-private', this.#path, this.#readOnlyView]);
  }

  async unmount() {
    await run('umount', ['-n', '--lazy', this.#readOnlyView, this.#path]);
  }

  fill() {
    try {
      writeFileSync(this.#filler, Buffer.alloc(SIZE + 1));
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
  }

  free() {
    rmSync(this.#filler);
  }

  /** The kernel refuses a read-only remount while a daemon has its log open, so a read-only view is put on top. */
  async makeReadOnly() {
    await run('mount', ['-n', '--bind', this.#readOnlyView, this.#path]);
  }

  async makeWritable() {
    await run('umount', ['-n', '--lazy', this.#path]);
  }
}
