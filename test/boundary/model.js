/*
 * What becomes of a packet at a router, written from "The boundary" in docs/tunnels.md, docs/topology.md and
 * docs/twin-gateways.md. It shares no code with the firewall, BIRD's configuration or OVN's policies, not even for addresses.
 *
 * A router is { provider, engine, kernelEsp, snat, interfaces, routes, connections, daemon, twins }.
 *   interfaces   [{ link, address, cidr }]; the link `uplink` is the gateway, and any other is an inside link
 *   routes       [{ cidr, link }], besides the default route to the uplink
 *   connections  [{ name, state: 'up' | 'down' | 'disabled', local, peer, priority, localNat, peerNat }], oldest first.
 *                `local` and `peer` are real CIDRs. Each NAT is a list of [real, shown].
 *                A route-based one is `routed`. It may have `inside`, { own, peer }, and with BGP it has `learned`.
 *   daemon       'running'; 'dead'; or 'dead, with SAs', where the kernel has kept them
 *   twins        With two gateways, { active, transit, troubled }: the one that the router sends to, the CIDRs of the
 *                transit network, and the one that `daemon` is about. Each connection then has a `gateway`, 0 or 1.
 * A packet is { link, source, destination, reply }. Its link is one of the router's, `router` for the router's own
 * packets, `vpn gateway <index>` for an external port that tunnels have under OVN, or `tunnel <name>`. Its
 * addresses are as the router sees them: `atRouter` and `inTunnel` translate. A `reply` answers what the router has let
 * out. `answers` names the link that its flow began on, and `exited` is set if that flow went from a tunnel to the Internet.
 * Its `kind` is `datagram`, `ping`, or `knock`, which asks for a connection to BGP's port.
 */
import ipaddr from 'ipaddr.js';

export const DROPPED = 'dropped';
export const TRANSLATED = 'translated';
export const deliveredTo = (link) => `delivered to ${link}`;
export const tunnelledBy = (name) => `tunnelled by ${name}`;

export const gatewayLink = (index = 0) => `vpn gateway ${index}`;
export const isGatewayLink = (link) => link.startsWith('vpn gateway ');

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
export const familyOf = (address) => Number(address.includes(':'));
export const covers = (outer, inner) => lengthOf(outer) <= lengthOf(inner) && within(inner.split('/')[0], outer);
const among = (address, cidrs) => cidrs.some((cidr) => within(address, cidr));
const insideOf = (router) => router.interfaces.filter(({ link }) => link !== 'uplink');
const isOwn = (router, address) => router.interfaces.some((each) => each.address === address);
const isAttached = (router, address) =>
  among(address, [...insideOf(router).map(({ cidr }) => cidr), ...(router.twins?.transit ?? [])]);

const shownAs = (cidr, nat = []) => nat.find(([real]) => real === cidr)?.[1] ?? cidr;
export const shownPeers = ({ peer, peerNat }) => peer.map((cidr) => shownAs(cidr, peerNat));
export const shownLocals = ({ local, localNat }) => local.map((cidr) => shownAs(cidr, localNat));
export const hasDevice = ({ routed, priority, localNat = [], peerNat = [] }) =>
  Boolean(routed || priority) || localNat.length + peerNat.length > 0;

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

/** Those of the announced prefixes that a connection may learn, as long as they are no more than its limit. */
export function acceptable(router, { peer }, announced) {
  const isWithin = (prefix, cidrs) => cidrs.some((cidr) => covers(cidr, prefix));
  const subnets = insideOf(router).map(({ cidr }) => cidr);
  return announced.filter((prefix) => isWithin(prefix, peer) && !isWithin(prefix, subnets));
}

/** The gateway that a packet from this link comes to first, if it comes to any. */
export function entryOf({ twins, connections }, link) {
  if (!twins) return 0;
  if (isGatewayLink(link)) return Number(link.at(-1));
  return connections.find(({ name }) => link === `tunnel ${name}`)?.gateway ?? twins.active;
}

/** The router with the connections and the daemon of one gateway. */
function partOf(router, index) {
  if (!router.twins) return router;
  const connections = router.connections.filter(({ gateway }) => gateway === index);
  return { ...router, connections, daemon: index === router.twins.troubled ? router.daemon : 'running' };
}

function hasInsideEnd({ connections }, { source, destination }) {
  const isAnEnd = (address) => [source, destination].includes(address);
  return connections.some(
    ({ inside, state }) => inside && state !== 'disabled' && [inside.own, inside.peer].some(isAnEnd),
  );
}

/** Whether a gateway sees a packet from or to one of its inside addresses. Under OVN the rest of the traffic does not pass it. */
export function touchesInside(router, packet) {
  const { link, destination } = packet;
  const atGateway = router.provider === 'l3' || /^(tunnel|vpn) /.test(link) || isPeer(router, destination);
  return atGateway && hasInsideEnd(partOf(router, entryOf(router, link)), packet);
}

/** The two inside addresses talk only to each other, by their own tunnel, and nobody else reaches BIRD. Gives the answer's fate. */
function onInsideLink(router, { link, source, destination, kind }) {
  const own = router.connections.find(({ name, state }) => link === `tunnel ${name}` && state === 'up');
  const isBetweenEnds = own?.inside && source === own.inside.peer && destination === own.inside.own;
  const answered = isBetweenEnds && (kind === 'ping' || (kind === 'knock' && own.learned));
  return answered ? whileDaemon(partOf(router, own.gateway), [tunnelledBy(own.name)], own) : [DROPPED];
}

/** The fates that are right for the packet. There is one, except where peer CIDRs overlap or the daemon has died. */
export function fatesOf(router, packet) {
  const { link, source, destination, exited, kind } = packet;
  if (kind === 'knock' || touchesInside(router, packet)) return onInsideLink(router, packet);
  const inside = link === 'router' || insideOf(router).some((each) => each.link === link);
  if (link.startsWith('tunnel ')) return fromTunnel(router, packet);
  if (exited) return toTunnel(router, packet);
  if (isPeer(router, destination)) return inside && !isPeer(router, source) ? toTunnel(router, packet) : [DROPPED];
  if (!inside && isPeer(router, source)) return [DROPPED];
  return [withoutConnections(router, packet)];
}

const rank = ({ priority }) => priority ?? Number.MAX_SAFE_INTEGER;

/**
 * Of two gateways, the one with the best connection that can carry the packet gets it, and of equals the one that has it
 * already. Among BGP connections with the same CIDR the longest learned prefix comes first, unless that CIDR also has one
 * without BGP, or one that may not carry this source. That gateway then chooses among its own connections, as a single one does, and never passes the packet back.
 */
function toTunnel(router, packet) {
  if (!router.twins) return toOwnTunnel(router, packet);
  const { link, source, destination } = packet;
  const entry = entryOf(router, link);
  const isOthers = ({ gateway }) => Number(gateway !== entry);
  const able = claimsOn(router, source, destination)
    .filter((each) => each.state === 'up' && (!each.learned || routeLength(each, destination) >= 0))
    .toSorted((a, b) => b.prefix - a.prefix || rank(a) - rank(b) || isOthers(a) - isOthers(b));
  const [best] = able;
  const rivals = able.filter(({ learned, prefix }) => best.learned && learned && prefix === best.prefix);
  const [longest] = rivals.toSorted((a, b) => routeLength(b, destination) - routeLength(a, destination));
  const hasCidr = ({ peer, state }) =>
    state !== 'disabled' && peer.some((cidr) => within(destination, cidr) && lengthOf(cidr) === best.prefix);
  const isFair = () =>
    router.connections.filter(hasCidr).every(({ learned, local }) => learned && among(source, local));
  const winners = !longest ? [best] : isFair() ? [longest] : rivals;
  const carriers = [...new Set(winners.map((each) => each?.gateway ?? entry))].map((index) => partOf(router, index));
  return carriers.flatMap((carrier) => (hasInsideEnd(carrier, packet) ? [DROPPED] : toOwnTunnel(carrier, packet)));
}

/** Rule 1, and rule 3 for what it leaves. */
function toOwnTunnel(router, { link, source, destination, answers }) {
  const claims = claimsOn(router, source, destination);
  // A BGP connection that has no route at all counts as down.
  const up = claims.filter(({ state, learned }) => state === 'up' && learned?.length !== 0);
  const plain = claims.filter((claim) => !hasDevice(claim));
  const [best] = up.toSorted((a, b) => b.prefix - a.prefix || rank(a) - rank(b));
  const asked = up.find(({ name }) => answers === `tunnel ${name}`);
  const chosen = asked ?? best;
  // The daemon chooses among those without a device: of those that are up, the narrowest pair carries the packet.
  const candidates = plain.filter(({ state }) => state === 'up');
  const isNarrowest = (claim) => candidates.every((other) => other.widest <= claim.narrowest);
  // A narrower connection that is down may hold the packet back for itself.
  const held = plain.some((claim) => claim.state === 'down' && isNarrowest(claim));
  // The router answers a ping over IPv6 only if the kernel's policies allow it, before any device is chosen.
  const unsent = held && router.kernelEsp && link === 'router' && familyOf(source) === 1 ? [DROPPED] : [];
  if (chosen?.routed) {
    const equals = up.filter((each) => each.routed && each.prefix === best.prefix && rank(each) === rank(best));
    const ways = asked ? [asked] : equals.flatMap((each) => byLongestRoute(router, up, each, source, destination));
    const fates = ways.flatMap((each) => byRouteOf(router, up, each, destination));
    return whileDaemon(router, [...new Set([...fates, ...unsent])], chosen);
  }
  if (chosen && hasDevice(chosen)) return whileDaemon(router, [tunnelledBy(chosen.name), ...unsent], chosen);
  const fates = candidates.filter(isNarrowest).map(({ name }) => tunnelledBy(name));
  return whileDaemon(router, held || fates.length === 0 ? [...fates, DROPPED] : fates);
}

/** The length of the longest prefix that the connection has learned for the address. Negative if it has none. */
const routeLength = ({ learned = [] }, address) =>
  Math.max(-1, ...learned.filter((prefix) => within(address, prefix)).map(lengthOf));

/**
 * Among BGP connections with the same CIDR the longest learned prefix wins, and then the priority. That does not hold
 * beside one with a wider CIDR, nor beside one that may not carry this source: then `first` keeps its place.
 */
function byLongestRoute(router, up, first, source, destination) {
  const isFair = (other) => {
    const lengths = other.peer.filter((cidr) => within(destination, cidr)).map(lengthOf);
    const isWider = !lengths.includes(first.prefix) && lengths.some((length) => length < first.prefix);
    const mayCarry = among(source, other.local) && inTunnel(other, source, destination).every(Boolean);
    return lengths.length === 0 || (!isWider && mayCarry);
  };
  const withBgp = router.connections.filter(({ learned, state }) => learned && state !== 'disabled');
  if (!first.learned || !withBgp.every(isFair)) return [first];
  const order = (a, b) => routeLength(b, destination) - routeLength(a, destination) || rank(a) - rank(b);
  const same = up.filter(({ learned, prefix }) => learned && prefix === first.prefix).toSorted(order);
  return same.filter((each) => order(each, same[0]) === 0);
}

/** A BGP connection with no route for the destination leaves the packet to another that has one, or drops it. */
function byRouteOf(router, up, connection, destination) {
  const hasRoute = (each) => routeLength(each, destination) >= 0;
  if (!connection.learned || hasRoute(connection)) return [tunnelledBy(connection.name)];
  const others = up.filter(hasRoute).map(({ name }) => tunnelledBy(name));
  // The best of all the routes is taken, though its connection may not carry this source.
  const mayMiss = router.connections.filter(hasRoute).length > others.length;
  return others.length === 0 || mayMiss ? [...others, DROPPED] : others;
}

/** Rule 2. What has been decrypted leaves by the uplink only for a local CIDR of /0, and is then translated. */
function fromTunnel(router, packet) {
  const { link, source, destination } = packet;
  const gateway = partOf(router, entryOf(router, link));
  const claims = source && destination ? claimsOn(gateway, destination, source) : [];
  const own = claims.find(({ name, state }) => link === `tunnel ${name}` && state === 'up');
  if (!own) return [DROPPED];
  // Only addresses tell apart the tunnels that have no device.
  const rivals = hasDevice(own) ? [] : claims.filter((claim) => claim !== own && !hasDevice(claim));
  const onward = linkTo(router, destination);
  const hasEverything = ({ local }) => local.some((cidr) => lengthOf(cidr) === 0);
  const isNearby = isAttached(router, destination) || within(destination, '169.254.0.0/16');
  const mayExit = !isNearby && [own, ...rivals].every(hasEverything);
  const fates = isPeer(router, destination)
    ? toTunnel(router, packet)
    : [onward !== 'uplink' ? deliveredTo(onward) : mayExit ? TRANSLATED : DROPPED];
  // The kernel takes a source only from the tunnel that it would answer by.
  const contested = rivals.some((claim) => own.widest <= claim.narrowest);
  return whileDaemon(gateway, [...fates, ...(contested ? [DROPPED] : [])], own);
}

/** The pair of subnets with the highest number wins. strongSwan adds the two lengths; Libreswan takes the local one first. */
const narrowness = (engine, localLength, peerLength) => localLength * (engine === 'libreswan' ? 256 : 1) + peerLength;

/**
 * The enabled connections between two addresses, each with the length of its narrowest peer CIDR that fits, and with
 * the least and the most `narrowness` of its pairs that do. A daemon may merge nested CIDRs into the widest.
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
        widest: narrowness(router.engine, Math.min(...local), Math.min(...peer)),
        narrowest: narrowness(router.engine, Math.max(...local), prefix),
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
  if (isGatewayLink(link)) return DROPPED;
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
