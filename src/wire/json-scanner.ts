const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

/** Real messages go about ten deep. */
export const MAX_NESTING = 64;

/**
 * Tracks the nesting of JSON without parsing it, so that a message that is too deep can be refused first. `JSON.parse`
 * takes any depth, at some fifty bytes of memory for each byte, and what walks the result then runs out of stack. No
 * byte of a multi-byte character can pass for a bracket or a quote.
 */
export class JsonScanner {
  #depth = 0;
  #inString = false;
  #escaped = false;

  /** How many objects and lists are open. */
  get depth(): number {
    return this.#depth;
  }

  /** Gives the offset after the bracket that ends the message or exceeds `MAX_NESTING`, or else the chunk's end. */
  scan(chunk: Buffer, start = 0): number {
    for (let at = start; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.#escaped) this.#escaped = false;
      else if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) this.#escaped = byte === BACKSLASH;
      else if ((byte === OPEN_OBJECT || byte === OPEN_LIST) && ++this.#depth > MAX_NESTING) return at + 1;
      else if ((byte === CLOSE_OBJECT || byte === CLOSE_LIST) && --this.#depth === 0) return at + 1;
    }
    return chunk.length;
  }
}
