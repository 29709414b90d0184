import { createHash } from 'node:crypto';

/** The same seed gives the same choices. How they interleave with the cloud's own work is up to the machine. */
export class Random {
  #seed;
  #draws = 0;

  constructor(seed) {
    this.#seed = seed;
  }

  /** Both ends included. */
  between(least, most) {
    return (
      least +
      (createHash('sha256')
        .update(`${this.#seed} ${this.#draws++}`)
        .digest()
        .readUInt32BE() %
        (most - least + 1))
    );
  }

  pick(items) {
    return items[this.between(0, items.length - 1)];
  }

  /** Each item's chance is in proportion to its `weight`. */
  weighted(items) {
    let left = (this.between(0, 999_999) / 1_000_000) * items.reduce((sum, { weight }) => sum + weight, 0);
    for (const item of items) {
      left -= item.weight;
      if (left < 0) return item;
    }
    return items.at(-1);
  }

  shuffled(items) {
    const rest = [...items];
    return items.map(() => rest.splice(this.between(0, rest.length - 1), 1)[0]);
  }
}
