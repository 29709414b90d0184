/**
 * The files of one gateway. They are in the state directory, whose disk may be full or read-only. That must not keep a
 * change from taking effect, so they then go to a spare folder on /run. Like a namespace, that lasts until a reboot.
 * A file in the spare folder always hides one of the same name in the state directory.
 */
import { createHash } from 'node:crypto';
import { mkdir, readdir, readFile, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import pLimit from 'p-limit';
import type { Spare } from '../../linux/detached.js';
import { codeOf, messageOf, unlessMissing } from '../../runtime/failure.js';
import type { Log } from '../../runtime/log.js';
import { swapFile } from '../../runtime/replace-file.js';

const PROBE = 'probe';

/** Each state directory has its own spare folder. */
function spareOf(routersFolder: string): string {
  return join('/run/culvert', createHash('sha256').update(resolve(routersFolder)).digest('hex').slice(0, 12));
}

/** The names of the folders that gateways have, in either place. */
export async function listRouterFolders(routersFolder: string): Promise<string[]> {
  // Only root can look into /run/culvert. A server that runs as another user beside an agent has nothing in there.
  const spare = readdir(spareOf(routersFolder)).catch((error) =>
    codeOf(error) === 'EACCES' ? [] : Promise.reject(error),
  );
  const lists = await Promise.all([unlessMissing(readdir(routersFolder)), unlessMissing(spare)]);
  return [...new Set(lists.flatMap((names) => names ?? []))];
}

export class GatewayFiles {
  readonly folder: string;
  readonly spare: string;
  readonly #log: Log;
  readonly #serially = pLimit(1);
  readonly #unremoved = new Set<string>();
  #failing = false;

  constructor(routersFolder: string, routerId: string, log: Log) {
    this.folder = join(routersFolder, routerId);
    this.spare = join(spareOf(routersFolder), routerId);
    this.#log = log;
  }

  /** True from a failed write until `recover` finds the folder writable again. */
  get failing(): boolean {
    return this.#failing;
  }

  /** To be called by anyone who could not write to `folder`. */
  noteFault(error: unknown): void {
    if (!this.#failing) this.#log.error(`Cannot write to the state directory, so using /run: ${messageOf(error)}`);
    this.#failing = true;
  }

  /** For the daemon whose subfolder has this name. */
  spareFor(name: string): Spare {
    return {
      folder: join(this.spare, name),
      noteFault: (error) => this.noteFault(error),
      removeLater: (folder) => this.#unremoved.add(folder),
      keep: (folder) => this.#unremoved.delete(folder),
    };
  }

  /** The folder is how a restarted agent learns of the gateway. */
  async create(): Promise<void> {
    await makeFolder(this.folder).catch((error) => {
      this.noteFault(error);
      return makeFolder(this.spare);
    });
  }

  /** Returns undefined if the file is missing, empty or unreadable. */
  async read(name: string): Promise<string | undefined> {
    const from = (folder: string): Promise<string> => readFile(join(folder, name), 'utf8');
    const text = await from(this.spare).catch(() => from(this.folder).catch(() => undefined));
    return text || undefined;
  }

  /** An empty text removes the file. Rejects only if /run cannot be written either. */
  write(name: string, text: string): Promise<void> {
    return this.#serially(() => this.#write(name, text));
  }

  /** If the disk takes it again: moves back what `write` has put into the spare folder, and removes what daemons left. */
  async recover(): Promise<void> {
    const entries = (await unlessMissing(readdir(this.spare, { withFileTypes: true }))) ?? [];
    const names = entries.filter((entry) => entry.isFile()).map(({ name }) => name);
    if (!this.#failing && names.length === 0) return;
    try {
      await makeFolder(this.folder);
      await swapFile(join(this.folder, PROBE), PROBE);
      await rm(join(this.folder, PROBE));
      for (const folder of this.#unremoved) await rm(folder, { recursive: true, force: true });
      this.#unremoved.clear();
    } catch (error) {
      return this.noteFault(error);
    }
    if (this.#failing) this.#log.info('The state directory can be written again');
    this.#failing = false;
    for (const name of names) {
      await this.#serially(async () => {
        const text = await unlessMissing(readFile(join(this.spare, name), 'utf8'));
        if (text !== undefined) await this.#write(name, text);
      });
    }
  }

  /**
   * A folder that cannot be removed is tried again at the next sync. Until then the spare one hides its outdated files.
   */
  async removeAll(): Promise<void> {
    try {
      await rm(this.folder, { recursive: true, force: true });
    } catch (error) {
      return this.noteFault(error);
    }
    await rm(this.spare, { recursive: true, force: true });
  }

  async #write(name: string, text: string): Promise<void> {
    try {
      await (text ? swapFile(join(this.folder, name), text) : rm(join(this.folder, name), { force: true }));
      await rm(join(this.spare, name), { force: true });
    } catch (error) {
      this.noteFault(error);
      // On a full disk the outdated file can still be removed. Otherwise the spare file hides it, even if that is
      // empty.
      await rm(join(this.folder, name), { force: true }).catch(() => undefined);
      await makeFolder(this.spare);
      await swapFile(join(this.spare, name), text);
    }
  }
}

async function makeFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
}
