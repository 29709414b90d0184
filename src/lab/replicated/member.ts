import type { Credentials } from '../certificates.js';

/** Where one member of a cluster runs, and what it knows of the others. */
export interface Member {
  readonly namespace: string;
  readonly dir: string;
  readonly address: string;
  /** Of all members, this one included. The first founds the cluster. */
  readonly addresses: readonly string[];
  readonly credentials: Credentials;
}
