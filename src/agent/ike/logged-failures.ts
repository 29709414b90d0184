/** The latest failure that an IKE daemon has logged for each subject: an SA's name, or a peer's name or address. */
import { RecentMap } from '../../runtime/recent-map.js';

/** Anyone can make a daemon log a failure, so each map that is filled from its log has this bound. */
export const MAX_FROM_LOG = 4096;

export class LoggedFailures<Failure extends { readonly at: number }> {
  readonly #bySubject = new RecentMap<Failure>(MAX_FROM_LOG);

  add(subject: string, failure: Failure): void {
    this.#bySubject.set(subject, failure);
  }

  /** The latest failure of any of the subjects, if there was one after `since`. */
  latest(subjects: readonly string[], since: number): Failure | undefined {
    let latest: Failure | undefined;
    for (const subject of subjects) {
      const failure = this.#bySubject.get(subject);
      if (failure && failure.at > (latest?.at ?? since)) latest = failure;
    }
    return latest;
  }
}
