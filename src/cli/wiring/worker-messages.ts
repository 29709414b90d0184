/** What a server's main process and its API workers tell each other. */
import type { Config } from '../../config/options.js';
import { FEATURES } from '../../contract/features.js';
import { VERSION } from '../../runtime/version.js';
import type { Attempt } from '../../server/identity/throttle.js';
import { LATEST_MIGRATION } from '../../server/store/migrate.js';

/** A worker must match the main process in this. It may not if the package was upgraded after the server started. */
export const RELEASE = [VERSION, LATEST_MIGRATION, ...FEATURES].join(' ');

/** What changes while the server runs. */
export interface ServerState {
  readonly ready: boolean;
  readonly heartbeatAt: number;
  readonly logLevel: string;
}

export interface LoginMessage {
  readonly type: 'login';
  readonly outcome: 'failed' | 'succeeded';
  readonly attempt: Attempt;
}

export type ToWorker =
  | { readonly type: 'start'; readonly config: Config; readonly state: ServerState }
  | { readonly type: 'state'; readonly state: ServerState }
  | LoginMessage;

export type FromWorker =
  | { readonly type: 'loaded'; readonly release: string }
  | { readonly type: 'listening'; readonly port: number }
  | { readonly type: 'failed'; readonly message: string }
  /** What it has published on the channels that metrics are made from. */
  | { readonly type: 'published'; readonly messages: readonly (readonly [channel: string, message: unknown])[] }
  | LoginMessage;
