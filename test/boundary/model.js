/*
 * What becomes of a packet at a router, written from the four rules of docs/tunnels.md. It shares no code with the
 * firewall or with OVN's policies, not even for addresses.
 *
 * A router is { provider, snat, interfaces, routes, connections, daemon }.
 *   interfaces   [{ link, address, cidr }]; the link `uplink` is the gateway, and any other is an inside link
 *   routes       [{ cidr, link }], besides the default route to the uplink
 *   connections  [{ name, state: 'up' | 'down' | 'disabled', local, peer }]
 *   daemon       'running'; 'dead'; or 'dead, with SAs', where the kernel has kept them
 * A packet is { link, source, destination, reply }. Its link is one of the router's, `router` for the router's own
 * packets, `vpn gateway` for the external port that tunnels have under OVN, or `tunnel <name>`.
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

/** Rule 4: attached subnets, and the router's own addresses, are no part of a peer CIDR. */
export function isPeer(router, address, connections = router.connections) {
  return (
    !isAttached(router, address) && !isOwn(router, address) && connections.some(({ peer }) => among(address, peer))
  );
}

/** The fates that are right for the packet. There is one, except where peer CIDRs overlap or the daemon has died. */
export function fatesOf(router, packet) {
  const { link, source, destination } = packet;
  const inside = link === 'router' || insideOf(router).some((each) => each.link === link);
  if (link.startsWith('tunnel ')) return fromTunnel(router, packet);
  if (isPeer(router, destination)) return inside ? toTunnel(router, packet) : [DROPPED];
  if (!inside && isPeer(router, source)) return [DROPPED];
  return [withoutConnections(router, packet)];
}

/** Rule 1, and rule 3 for what it leaves. Of several connections that are up, the narrowest carries the packet. */
function toTunnel(router, { source, destination }) {
  const claims = claimsOn(router, source, destination);
  const up = claims.filter(({ state }) => state === 'up');
  const carriers = up.filter((claim) => up.every((other) => other.widest <= claim.narrowest));
  // A narrower connection that is down may hold the packet back for itself.
  const held = claims.some((claim) => claim.state === 'down' && carriers.some((one) => one.widest <= claim.narrowest));
  const fates = carriers.map(({ name }) => tunnelledBy(name));
  return whileDaemon(router, held || fates.length === 0 ? [...fates, DROPPED] : fates);
}

/** Rule 2. What has been decrypted never leaves by the uplink. */
function fromTunnel(router, { link, source, destination }) {
  const claims = claimsOn(router, destination, source);
  const own = claims.find(({ name, state }) => link === `tunnel ${name}` && state === 'up');
  const onward = linkTo(router, destination);
  if (!own || onward === 'uplink') return [DROPPED];
  // The kernel takes a source only from the tunnel that it would answer by.
  const contested = claims.some((claim) => claim !== own && own.widest <= claim.narrowest);
  return whileDaemon(router, [deliveredTo(onward), ...(contested ? [DROPPED] : [])]);
}

/** The enabled connections between two addresses. A daemon may merge one connection's nested CIDRs into the widest. */
function claimsOn(router, localAddress, peerAddress) {
  return router.connections
    .filter(
      (each) => each.state !== 'disabled' && among(localAddress, each.local) && isPeer(router, peerAddress, [each]),
    )
    .map((each) => {
      const lengths = each.peer.filter((cidr) => within(peerAddress, cidr)).map(lengthOf);
      return { ...each, widest: Math.min(...lengths), narrowest: Math.max(...lengths) };
    });
}

function whileDaemon({ daemon }, fates) {
  return daemon === 'running' ? fates : daemon === 'dead' ? [DROPPED] : [...new Set([...fates, DROPPED])];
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
