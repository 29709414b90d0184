/** Collects the pieces of an incomplete message. The cost is linear in its length, however small the pieces are. */
export class ReceiveBuffer {
  #storage = Buffer.alloc(0);
  #length = 0;

  get length(): number {
    return this.#length;
  }

  add(piece: Buffer): void {
    const length = this.#length + piece.length;
    if (length > this.#storage.length) {
      const storage = Buffer.allocUnsafe(Math.max(length, 2 * this.#storage.length));
      this.#storage.copy(storage, 0, 0, this.#length);
      this.#storage = storage;
    }
    piece.copy(this.#storage, this.#length);
    this.#length = length;
  }

  /** Gives all that was added, and starts anew. */
  take(): Buffer {
    const bytes = this.#storage.subarray(0, this.#length);
    this.#storage = Buffer.alloc(0);
    this.#length = 0;
    return bytes;
  }
}
