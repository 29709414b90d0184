/** charon's daemon-wide configuration. It holds no text from a tenant. */
import type { EspBackend } from '../../../linux/kernel.js';
import { BYPASS_MARK } from '../../firewall/marks.js';
import { daemonPorts } from '../devices/ports.js';
import { RULE_PRIORITIES, TABLES } from '../routing-plan.js';

/** The seconds before each retransmission: 1, 1.4, 2, 2.7 and so on, up to 10. */
const RETRANSMIT = { first: 1, base: 1.4, limit: 10 } as const;

/** How long the daemon waits for an answer when no connection asks for longer. */
const MIN_TIMEOUT_SECONDS = 165;
const MAX_TRIES = 8640;

/** Fedora, EPEL and SUSE build charon to write its pid file in this folder of /run, and it ends if it cannot. */
export const PID_FOLDER = 'strongswan';

/** The daemon passes over any that are not installed. `kdf` is part of the daemon itself before 5.9.6. */
export const CRYPTO_PLUGINS = ['random', 'nonce', 'openssl', 'kdf', 'hmac', 'xcbc', 'cmac', 'ctr', 'ccm'];

/** None of these can fetch a URL that a certificate names. That would take a plugin such as `curl`. */
export const CERTIFICATE_PLUGINS = ['pem', 'constraints', 'revocation'];

/** `ml` has ML-KEM, from version 6 on. So has `openssl`, in some builds. */
export function pluginsToLoad(esp: EspBackend): string[] {
  return [...CRYPTO_PLUGINS, 'ml', ...CERTIFICATE_PLUGINS, ...essentialPlugins(esp)];
}

/** The plugins that no tunnel can do without. */
export function essentialPlugins(esp: EspBackend): string[] {
  return [...(esp === 'userspace' ? ['kernel-libipsec'] : []), 'kernel-netlink', 'socket-default', 'vici'];
}

/** The seconds from a request's first transmission to its retransmission number `count`. */
export function secondsUntilRetransmission(count: number): number {
  let seconds = 0;
  for (let sent = 0; sent < count; sent++)
    seconds += Math.min(RETRANSMIT.first * RETRANSMIT.base ** sent, RETRANSMIT.limit);
  return seconds;
}

/**
 * In IKEv2 a dead peer is noticed when retransmissions run out, and their number is one setting for the whole daemon.
 * So it is set for the longest DPD timeout of any connection, and the controller enforces the shorter ones.
 */
export function settingsFile(esp: EspBackend, longestDpdTimeout: number, device?: number): string {
  const timeout = Math.max(longestDpdTimeout, MIN_TIMEOUT_SECONDS);
  const tries = Math.min(Math.ceil(timeout / RETRANSMIT.limit) + 4, MAX_TRIES);
  return `charon {
  load = ${pluginsToLoad(esp).join(' ')}
  # With fewer than 10 threads, user-space ESP starves IKE.
  threads = 12
  retransmit_timeout = ${RETRANSMIT.first}
  retransmit_base = ${RETRANSMIT.base}
  retransmit_limit = ${RETRANSMIT.limit}
  retransmit_tries = ${tries}
  # The hashes that a configuration allows are those of certificates. Older peers sign IKE's own messages with SHA-1.
  signature_authentication_constraints = no
  # This only permits aggressive mode for the connections whose policy asks for it.
  i_dont_care_about_security_and_use_aggressive_mode_psk = yes
${device === undefined ? '' : deviceSettings(device)}  plugins {
    kernel-netlink {
      fwmark = !${BYPASS_MARK}/${BYPASS_MARK}
    }
    socket-default {
      fwmark = ${BYPASS_MARK}
    }
    kernel-libipsec {
      allow_peer_ts = yes
    }
    revocation {
      enable_ocsp = no
    }
    vici {
      socket = unix:///run/charon.vici
    }
  }
  filelog {
    main {
      path = /run/charon.log
      time_format = %Y-%m-%dT%H:%M:%S
      time_add_ms = yes
      ike_name = yes
      flush_line = yes
      # From level 3 on, the daemon logs keys.
      default = 1
      net = 0
      enc = 0
    }
  }
}
`;
}

/** The daemon cannot be kept from adding routes, so they go to a table that is read after all others. */
function deviceSettings(device: number): string {
  const ports = daemonPorts(device);
  return `  port = ${ports[500]}
  port_nat_t = ${ports[4500]}
  routing_table = ${TABLES.deviceDaemons}
  routing_table_prio = ${RULE_PRIORITIES.deviceDaemons}
`;
}
