/*
 * What becomes of a packet at a router, written from the four rules of docs/tunnels.md and from docs/topology.md. It shares no code with the
 * firewall or with OVN's policies, not even for addresses.
 *
 * A router is { provider, snat, interfaces, routes, connections, daemon }.
 *   interfaces   [{ link, address, cidr }]; the link `uplink` is the gateway, and any other is an inside link
 *   routes       [{ cidr, link }], besides the default route to the uplink
 *   connections  [{ name, state: 'up' | 'down' | 'disabled', local, peer, priority, localNat, peerNat }], oldest first.
 *                `local` and `peer` are real CIDRs. Each NAT is a list of [real, shown].
 *   daemon       'running'; 'dead'; or 'dead, with SAs', where the kernel has kept them
 * A packet is { link, source, destination, reply }. Its link is one of the router's, `router` for the router's own
 * packets, `vpn gateway` for the external port that tunnels have under OVN, or `tunnel <name>`. Its
 * addresses are as the router sees them: `atRouter` and `inTunnel` translate. A `reply` answers what the router has let
 * out. `answers` names the link that its flow began on, and `exited` is set if that flow went from a tunnel to the Internet.
 */
import ipaddr from 'ipaddr.js';

export const DROPPED = 'dropped';
export const TRANSLATED = 'translated';
export const deliveredTo = (link) => `delivered to ${link}`;
export const tunnelledBy = (name) => `tunnelled by ${name}`;

const known = new Map();

export function within(address, cidr) {
  const key = `${address} ${cidr}`;
  if (!known.has(key)) {
    const [parsed, range] = [ipaddr.parse(address), ipaddr.parseCIDR(cidr)];
    known.set(key, parsed.kind() === range[0].kind() && parsed.match(range));
  }
  return known.get(key);
}

export const lengthOf = (cidr) => Number(cidr.split('/')[1]);
const among = (address, cidrs) => cidrs.some((cidr) => within(address, cidr));
const insideOf = (router) => router.interfaces.filter(({ link }) => link !== 'uplink');
const isOwn = (router, address) => router.interfaces.some((each) => each.address === address);
const isAttached = (router, address) => insideOf(router).some(({ cidr }) => within(address, cidr));

const shownAs = (cidr, nat = []) => nat.find(([real]) => real === cidr)?.[1] ?? cidr;
export const shownPeers = ({ peer, peerNat }) => peer.map((cidr) => shownAs(cidr, peerNat));
export const shownLocals = ({ local, localNat }) => local.map((cidr) => shownAs(cidr, localNat));
export const hasDevice = ({ priority, localNat = [], peerNat = [] }) =>
  Boolean(priority) || localNat.length + peerNat.length > 0;

/** The address at the same place in the other CIDR. */
export function moved(address, cidr) {
  const [base, length] = ipaddr.parseCIDR(cidr);
  const own = ipaddr.parse(address).toByteArray();
  const bytes = base.toByteArray().map((byte, index) => {
    const hostBits = 0xff >> Math.min(Math.max(length - 8 * index, 0), 8);
    return byte | (own[index] & hostBits);
  });
  return ipaddr.fromByteArray(bytes).toString();
}

const [REAL, SHOWN] = [0, 1];

/** Undefined for an address that the translation leaves no place for: one of its other end, which stands for another. */
function translate(address, nat = [], from) {
  const pair = nat.find((each) => within(address, each[from]));
  return pair ? moved(address, pair[1 - from]) : among(address, nat.flat()) ? undefined : address;
}

/** A local and a peer's address of a connection, from one side of its NAT to the other. */
export const atRouter = ({ localNat, peerNat }, local, peer) => [
  translate(local, localNat, SHOWN),
  translate(peer, peerNat, REAL),
];
export const inTunnel = ({ localNat, peerNat }, local, peer) => [
  translate(local, localNat, REAL),
  translate(peer, peerNat, SHOWN),
];

/** Rule 4: attached subnets, and the router's own addresses, are no part of a peer CIDR. */
export function isPeer(router, address, connections = router.connections) {
  return (
    !isAttached(router, address) &&
    !isOwn(router, address) &&
    connections.some((each) => among(address, shownPeers(each)))
  );
}

/** The fates that are right for the packet. There is one, except where peer CIDRs overlap or the daemon has died. */
export function fatesOf(router, packet) {
  const { link, source, destination, exited } = packet;
  const inside = link === 'router' || insideOf(router).some((each) => each.link === link);
  if (link.startsWith('tunnel ')) return fromTunnel(router, packet);
  if (exited) return toTunnel(router, packet);
  if (isPeer(router, destination)) return inside && !isPeer(router, source) ? toTunnel(router, packet) : [DROPPED];
  if (!inside && isPeer(router, source)) return [DROPPED];
  return [withoutConnections(router, packet)];
}

/** Rule 1, and rule 3 for what it leaves. */
function toTunnel(router, { source, destination, answers }) {
  const claims = claimsOn(router, source, destination);
  const up = claims.filter(({ state }) => state === 'up');
  const plain = claims.filter((claim) => !hasDevice(claim));
  const rank = ({ priority }) => priority ?? Number.MAX_SAFE_INTEGER;
  const [best] = up.toSorted((a, b) => b.prefix - a.prefix || rank(a) - rank(b));
  const chosen = up.find(({ name }) => answers === `tunnel ${name}`) ?? best;
  if (chosen && hasDevice(chosen)) return whileDaemon(router, [tunnelledBy(chosen.name)], chosen);

  // The daemon chooses among the rest: of those that are up, the narrowest pair carries the packet.
  const candidates = plain.filter(({ state }) => state === 'up');
  const carriers = candidates.filter((claim) => candidates.every((other) => other.widest <= claim.narrowest));
  // A narrower connection that is down may hold the packet back for itself.
  const held = plain.some((claim) => claim.state === 'down' && carriers.some((one) => one.widest <= claim.narrowest));
  const fates = carriers.map(({ name }) => tunnelledBy(name));
  return whileDaemon(router, held || fates.length === 0 ? [...fates, DROPPED] : fates);
}

/** Rule 2. What has been decrypted leaves by the uplink only for a local CIDR of /0, and is then translated. */
function fromTunnel(router, packet) {
  const { link, source, destination } = packet;
  const claims = source && destination ? claimsOn(router, destination, source) : [];
  const own = claims.find(({ name, state }) => link === `tunnel ${name}` && state === 'up');
  if (!own) return [DROPPED];
  // Only addresses tell apart the tunnels that have no device.
  const rivals = hasDevice(own) ? [] : claims.filter((claim) => claim !== own && !hasDevice(claim));
  const onward = linkTo(router, destination);
  const hasEverything = ({ local }) => local.some((cidr) => lengthOf(cidr) === 0);
  const mayExit = !isAttached(router, destination) && [own, ...rivals].every(hasEverything);
  const fates = isPeer(router, destination)
    ? toTunnel(router, packet)
    : [onward !== 'uplink' ? deliveredTo(onward) : mayExit ? TRANSLATED : DROPPED];
  // The kernel takes a source only from the tunnel that it would answer by.
  const contested = rivals.some((claim) => own.widest <= claim.narrowest);
  return whileDaemon(router, [...fates, ...(contested ? [DROPPED] : [])], own);
}

/**
 * The enabled connections between two addresses, each with the length of its narrowest peer CIDR that fits, and with
 * the least and the most that the two lengths of a pair add up to. A daemon may merge nested CIDRs into the widest.
 */
function claimsOn(router, localAddress, peerAddress) {
  const lengths = (address, cidrs) => cidrs.filter((cidr) => within(address, cidr)).map(lengthOf);
  return router.connections
    .filter((each) => each.state !== 'disabled' && among(localAddress, each.local))
    .filter((each) => isPeer(router, peerAddress, [each]) && inTunnel(each, localAddress, peerAddress).every(Boolean))
    .map((each) => {
      const [local, peer] = [lengths(localAddress, each.local), lengths(peerAddress, shownPeers(each))];
      const prefix = Math.max(...peer);
      return {
        ...each,
        prefix,
        widest: Math.min(...local) + Math.min(...peer),
        narrowest: Math.max(...local) + prefix,
      };
    });
}

/** In user space, a connection with a device has a daemon of its own, which lives on. */
function whileDaemon({ daemon }, fates, connection) {
  if (daemon === 'running' || (daemon === 'dead' && connection && hasDevice(connection))) return fates;
  return daemon === 'dead' ? [DROPPED] : [...new Set([...fates, DROPPED])];
}

/** Rule 4. It is not given the connections, so they cannot matter. */
function withoutConnections({ provider, snat, interfaces, routes }, { link, source, destination, reply }) {
  const router = { interfaces, routes };
  if (link === 'vpn gateway') return DROPPED;
  const onward = linkTo(router, destination);
  if (onward === 'router' || !snat || source.includes(':')) return deliveredTo(onward);
  // A namespace lets only replies in and translates all other traffic. OVN filters nothing, and translates its subnets.
  if (provider === 'l3' && link === 'uplink' && !reply) return DROPPED;
  const translated = link !== 'router' && (provider === 'l3' ? !reply : isAttached(router, source));
  return onward === 'uplink' && translated ? TRANSLATED : deliveredTo(onward);
}

export function linkTo(router, destination) {
  if (isOwn(router, destination)) return 'router';
  const matches = [...router.interfaces, ...router.routes].filter(({ cidr }) => within(destination, cidr));
  return matches.toSorted((a, b) => lengthOf(b.cidr) - lengthOf(a.cidr))[0]?.link ?? 'uplink';
}
