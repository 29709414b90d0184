/** No server could be asked, or none answered. A transaction that was already sent may still have been committed. */
export class OvsdbUnavailable extends Error {
  override readonly name = 'OvsdbUnavailable';
}

/** The server is working, and refused the request. Nothing of the transaction was committed. */
export class OvsdbRefusal extends Error {
  override readonly name = 'OvsdbRefusal';
  /** The protocol's word for it, such as `constraint violation`, `not owner` or `timed out`. */
  readonly error: string;
  readonly details: string | undefined;

  constructor(error: string, details?: string) {
    super(details === undefined ? error : `${error}: ${details}`);
    this.error = error;
    this.details = details;
  }
}

/** The server sent something that the protocol does not allow. It ends the connection, and callers never see it. */
export class OvsdbFormatError extends Error {
  override readonly name = 'OvsdbFormatError';
}
