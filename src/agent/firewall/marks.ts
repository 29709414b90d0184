/**
 * The packet marks, link names and link groups that the firewall, the routing rules and the IKE daemons share. Marks
 * are in the lower 16 bits, as Neutron keeps its address scopes in the upper. Only twin gateways use those, since they
 * run under OVN in namespaces of their own.
 */
import { MAX_DEVICE_NUMBER } from '../../contract/tunnel-spec.js';

/** A packet with this bit is routed by the main table, past the daemon's routes. Decrypted packets have it too. */
export const BYPASS_MARK = '0x4000';
/** A packet with this bit passes the kernel's IPsec policies. Only clear packets that are for no peer have it. */
export const CLEAR_MARK = '0x2000';
export const BYPASS_AND_CLEAR = Number(BYPASS_MARK) | Number(CLEAR_MARK);

/** With this bit, the bits below it are the number of the device that the packet is routed to. */
export const DEVICE_MARK = 0x1000;
/** That bit and the number. In a flow's mark they name the device that it arrived by, with 0 for any other tunnel. */
export const DEVICE_MASK = 0x1fff;

/**
 * A clear packet with this bit is on its way into a tunnel. The kernel must not take it for one that should have come
 * out of another, whose wide CIDRs it also fits.
 */
export const OUTBOUND_MARK = 0x8000;

/** These bits hold the tag of the twin gateway's connection that the packet is routed to. */
export const TWIN_MASK = 0x7fff0000;
/** A packet with this bit is permitted only by a connection of the twin gateway. */
export const TWIN_ONLY_MARK = 0x80000000;

/** A flow with this bit in its conntrack mark came out of a tunnel and left for the Internet. */
export const EXIT_MARK = 0x8000;

/** Tunnels' flows are tracked in this zone if at all, apart from flows that were translated before the tunnel was made. */
export const TUNNEL_ZONE = 0x4356;

/** The name of every link that carries a tunnel's clear packets starts with this. */
export const TUNNEL_LINK_PREFIX = 'ipsec';

/** The link of user-space ESP for all tunnels that have no device of their own. */
export const SHARED_TUN = `${TUNNEL_LINK_PREFIX}0`;

/** With ESP in user space, each device's IKE daemon listens on two of these UDP ports. */
export const FIRST_DAEMON_PORT = 20_000;
export const LAST_DAEMON_PORT = FIRST_DAEMON_PORT + 2 * MAX_DEVICE_NUMBER + 1;

const FIRST_GROUP = 0x43560000;

/** A daemon's link has no fixed name, so a device is known by its link group. A link without one carries nothing. */
export function groupOfDevice(device: number): number {
  return FIRST_GROUP + device;
}

/** Matches packets from (`iif`) or to (`oif`) any device, whether it has its group yet or not. */
export function anyDevice(link: 'iif' | 'oif'): string {
  return `${link}name "${TUNNEL_LINK_PREFIX}*" ${link}name != "${SHARED_TUN}"`;
}

export const hex = (bits: number): string => `0x${bits.toString(16)}`;

type Mark = 'meta mark' | 'ct mark';

export const hasMark = (bit: number, mark: Mark = 'meta mark'): string => `${mark} & ${hex(bit)} != 0`;

/** Sets the bits of `mask` to `value`. */
export function setMark(value: number, mask: number, mark: Mark = 'meta mark'): string {
  return `${mark} set ${mark}${value === mask ? '' : ` & ${hex(~mask >>> 0)}`}${value ? ` | ${hex(value)}` : ''}`;
}
