/** Another transaction got in the way. The store runs the whole transaction again. */
export class Conflict extends Error {
  override readonly name = 'Conflict';
}

/** The database is away or does not answer. If that came at the commit, the write may have happened. */
export class StoreUnavailable extends Error {
  override readonly name = 'StoreUnavailable';
}
