import { JsonScanner, MAX_NESTING } from '../json-scanner.js';
import { ReceiveBuffer } from '../receive-buffer.js';
import { OvsdbFormatError } from './errors.js';

const OPEN = 0x7b;
const BLANKS = [0x09, 0x0a, 0x0d, 0x20];

/** Once parsed, a message takes many times its length, and Node's heap is a few gigabytes at most. */
const MAX_MESSAGE_BYTES = 128 * 1024 * 1024;

/**
 * Cuts a stream into JSON objects, which OVSDB sends with neither length nor separator. Each byte is scanned
 * once, and text is decoded only when whole.
 */
export class Framer {
  readonly #maxBytes: number;
  readonly #scanner = new JsonScanner();
  readonly #buffer = new ReceiveBuffer();

  constructor(maxBytes = MAX_MESSAGE_BYTES) {
    this.#maxBytes = maxBytes;
  }

  /** The messages that `chunk` completes. After an error the stream cannot be read any further. */
  *read(chunk: Buffer): Generator<unknown> {
    for (let start = 0; start < chunk.length; ) {
      if (this.#scanner.depth === 0 && chunk[start] !== OPEN) {
        if (!BLANKS.includes(chunk.readUInt8(start))) throw new OvsdbFormatError('The stream is not JSON-RPC.');
        start += 1;
        continue;
      }
      const end = this.#scanner.scan(chunk, start);
      if (this.#scanner.depth > MAX_NESTING)
        throw new OvsdbFormatError(`A message is over ${MAX_NESTING} levels deep.`);
      if (this.#buffer.length + end - start > this.#maxBytes) {
        throw new OvsdbFormatError(`A message is over ${this.#maxBytes} bytes long.`);
      }
      this.#buffer.add(chunk.subarray(start, end));
      if (this.#scanner.depth === 0) yield parse(this.#buffer.take());
      start = end;
    }
  }
}

function parse(bytes: Buffer): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch (cause) {
    throw new OvsdbFormatError('A message is not valid JSON.', { cause });
  }
}
