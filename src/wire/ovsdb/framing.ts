import { OvsdbFormatError } from './errors.js';

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN = 0x7b;
const CLOSE = 0x7d;
const BLANKS = [0x09, 0x0a, 0x0d, 0x20];

/** Just under the longest string that V8 can make. */
const MAX_MESSAGE_BYTES = 500 * 1024 * 1024;

/**
 * Cuts a stream into JSON objects, which OVSDB sends with neither length nor separator. Each byte is scanned
 * once, and text is decoded only when whole. No byte of a multi-byte character can pass for a brace or a quote.
 */
export class Framer {
  readonly #maxBytes: number;
  #parts: Buffer[] = [];
  #bytes = 0;
  #depth = 0;
  #inString = false;
  #escaped = false;

  constructor(maxBytes = MAX_MESSAGE_BYTES) {
    this.#maxBytes = maxBytes;
  }

  /** The messages that `chunk` completes. After an error the stream cannot be read any further. */
  *read(chunk: Buffer): Generator<unknown> {
    for (let start = 0; start < chunk.length; ) {
      if (this.#depth === 0 && chunk[start] !== OPEN) {
        if (!BLANKS.includes(chunk.readUInt8(start))) throw new OvsdbFormatError('The stream is not JSON-RPC.');
        start += 1;
        continue;
      }
      const end = this.#scan(chunk, start);
      this.#parts.push(chunk.subarray(start, end));
      this.#bytes += end - start;
      if (this.#bytes > this.#maxBytes) throw new OvsdbFormatError(`A message is over ${this.#maxBytes} bytes long.`);
      if (this.#depth === 0) yield this.#take();
      start = end;
    }
  }

  /** Where the current message ends, or else the chunk. */
  #scan(chunk: Buffer, start: number): number {
    for (let at = start; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.#escaped) this.#escaped = false;
      else if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === BACKSLASH;
      else if (byte === OPEN) this.#depth += 1;
      else if (byte === CLOSE && --this.#depth === 0) return at + 1;
    }
    return chunk.length;
  }

  #take(): unknown {
    const text = Buffer.concat(this.#parts).toString();
    this.#parts = [];
    this.#bytes = 0;
    try {
      return JSON.parse(text);
    } catch (cause) {
      throw new OvsdbFormatError('A message is not valid JSON.', { cause });
    }
  }
}
