/** The reasons and details that tenants are shown for the failures that both engines can have. */
import { type Down, down } from '../../model/status.js';

export const WRONG_KEY = down('authentication_failed', 'The peer uses another key; set the same psk at both ends.');

export const REJECTED = down(
  'authentication_failed',
  'The peer rejects us; check that it has the same key, and expects our local_id and its own peer_id.',
);

export const WRONG_IDENTITY = down(
  'identity_mismatch',
  'The peer presents or asks for another identity; check peer_id and local_id against it.',
);

/** The peer has used a pre-shared key, and the daemon has none for its identity. */
export const NO_SHARED_KEY = { ...WRONG_IDENTITY };

export const MAIN_MODE_CONFLICT = down(
  'unsupported_on_host',
  "Another connection of this router has the same peer_address and another psk, and IKEv1's main mode must choose the key by address; use one key for both, or IKEv2.",
);

export const SA_REFUSED = down(
  'unsupported_on_host',
  'The host of the router refused the negotiated SA; try other algorithms, or tell the operator.',
);

export const ALGORITHM_MISSING = down(
  'unsupported_on_host',
  'The IKE daemon lacks an algorithm of the policies; try other algorithms, or tell the operator.',
);

export function settingsRefused(daemonMessage: string): Down {
  return down('unsupported_on_host', `The IKE daemon refuses the settings (${daemonMessage.slice(0, 200)}).`);
}

export function startRefused(daemonMessage: string): Down {
  return down(
    'unsupported_on_host',
    `The IKE daemon refuses to start the tunnel (${daemonMessage.slice(0, 200)}); tell the operator.`,
  );
}
