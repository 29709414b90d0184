/**
 * An optional piece of a gateway's kernel state, such as an nftables table or a set of routes.
 *
 * Most gateways never have it, and should not run a program only to learn that. So a marker file says that it may
 * exist. The file is written before the piece is first made, and removed after the piece is.
 */
import { isDeepStrictEqual } from 'node:util';
import { namespaceExists } from '../../linux/namespaces.js';
import type { DaemonContext } from './engine.js';

type State<Value> =
  { readonly kind: 'unread' | 'absent' | 'unknown' } | { readonly kind: 'set'; readonly value: Value };

export class KernelPart<Value> {
  readonly #file: string;
  readonly #context: Pick<DaemonContext, 'files' | 'namespace'>;
  readonly #apply: (value: Value | undefined) => Promise<void>;
  #state: State<Value> = { kind: 'unread' };

  /** `apply` assumes nothing about the namespace. Given undefined, it removes the part. */
  constructor(
    file: string,
    context: Pick<DaemonContext, 'files' | 'namespace'>,
    apply: (value: Value | undefined) => Promise<void>,
  ) {
    this.#file = file;
    this.#context = context;
    this.#apply = apply;
  }

  async mayExist(): Promise<boolean> {
    if (this.#state.kind === 'unread')
      this.#state = { kind: (await this.#context.files.read(this.#file)) ? 'unknown' : 'absent' };
    return this.#state.kind !== 'absent';
  }

  /** Whether `set` would do nothing. */
  async has(value: Value | undefined): Promise<boolean> {
    if (!(await this.mayExist())) return value === undefined;
    return this.#state.kind === 'set' && isDeepStrictEqual(this.#state.value, value);
  }

  /** The next `set` does not rely on earlier ones. */
  forget(): void {
    if (this.#state.kind === 'set') this.#state = { kind: 'unknown' };
  }

  async set(value: Value | undefined): Promise<void> {
    if (await this.has(value)) return;
    const { files, namespace } = this.#context;
    if (this.#state.kind === 'absent') await files.write(this.#file, 'set\n');
    this.#state = { kind: 'unknown' };
    if (value !== undefined || (await namespaceExists(namespace))) await this.#apply(value);
    if (value === undefined) await files.write(this.#file, '');
    this.#state = value === undefined ? { kind: 'absent' } : { kind: 'set', value };
  }
}
