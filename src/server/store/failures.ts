import { SetupError } from '../../runtime/failure.js';

/** Another transaction got in the way. The store runs the whole transaction again. */
export class Conflict extends Error {
  override readonly name = 'Conflict';
}

/** The database is away or does not answer. If that came at the commit, the write may have happened. */
export class StoreUnavailable extends SetupError {
  override readonly name = 'StoreUnavailable';
  /** Set where waiting is of no use, as for a wrong password. */
  readonly lasting: boolean;

  constructor(message: string, lasting = false) {
    super(message);
    this.lasting = lasting;
  }
}
