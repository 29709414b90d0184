import { ReceiveBuffer } from '../receive-buffer.js';
import { ViciFormatError } from './message.js';

const HEADER_BYTES = 4;
const MAX_PACKET_BYTES = 16 * 1024 * 1024;

/** Cuts a stream into packets, each of which has its length in front. */
export class Framer {
  readonly #buffer = new ReceiveBuffer();
  /** The length of the packet that is coming, once its header is whole. */
  #length: number | undefined;

  /** The packets that `chunk` completes. After an error the stream cannot be read any further. */
  *read(chunk: Buffer): Generator<Buffer> {
    for (let start = 0; ; ) {
      const end = start + (this.#length ?? HEADER_BYTES) - this.#buffer.length;
      this.#buffer.add(chunk.subarray(start, end));
      if (end > chunk.length) return;
      start = end;
      if (this.#length === undefined) {
        this.#length = this.#buffer.take().readUInt32BE();
        if (this.#length > MAX_PACKET_BYTES)
          throw new ViciFormatError(`A packet of ${this.#length} bytes is too large.`);
      } else {
        this.#length = undefined;
        yield this.#buffer.take();
      }
    }
  }
}
