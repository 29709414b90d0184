/** The rules that a connection must keep together with the other connections of its router. The router must be locked. */
import { contains, isAddress, overlaps, rangeOf } from '../../model/addresses.js';
import { covers, offerOf } from '../../model/algorithms.js';
import { MOST_PREFIXES_OF_ROUTER } from '../../model/bgp.js';
import { ANY_ADDRESS, MAX_V1_PAIRS_PER_PEER, v1PairWeight } from '../../model/connection-rules.js';
import type { Policies } from '../../model/engines.js';
import { ApiError, invalidField } from '../../model/errors.js';
import { checkInsideIsFree, cidrsDeniedTo, cidrsOfLink } from '../../model/route-based.js';
import { memoize } from '../../runtime/memoize.js';
import { connectionsOfRouter, connectionsToPeer, loadSelectors, trustSizeOfRouter } from '../queries/connections.js';
import { connectionsWithInside } from '../queries/peers.js';
import { policiesOfRows } from '../queries/policies.js';
import { allPorts, type RouterPorts } from '../queries/router-ports.js';
import { insideCidrsOf } from '../queries/router-routes.js';
import { getRow } from '../resources/collection.js';
import { IKE_POLICIES, IPSEC_POLICIES, ROUTERS } from '../resources/sources.js';
import { splitList } from '../store/lists.js';
import type { Db, Row } from '../store/tables.js';

type Connection = Row<'ipsec_site_connections'>;

interface Sibling {
  readonly row: Connection;
  readonly policies: Policies;
  readonly pairs: number;
  /** As the local side sees them. */
  readonly peerCidrs: readonly string[];
}

const MAX_TRUST_CHARACTERS = 6_000_000;

/** Each rule reads only the connections that it concerns, and reads them once. */
export class Siblings {
  readonly #db: Db;
  readonly #routerId: string;
  /** Those of this transaction, which are not stored yet. */
  readonly #added: Sibling[] = [];
  readonly #storedTo = memoize((peer) => this.#load(connectionsToPeer(this.#db, this.#routerId, peer)));
  readonly #storedOn = memoize((routerId) => this.#load(connectionsOfRouter(this.#db, routerId)));
  readonly #storedInside = memoize((routerId) => connectionsWithInside(this.#db, routerId));

  constructor(db: Db, routerId: string) {
    this.#db = db;
    this.#routerId = routerId;
  }

  add(sibling: Sibling): void {
    this.#added.push(sibling);
  }

  /**
   * The IKE algorithms are agreed before a peer has said who it is. That works if of any two policies one allows all that
   * the other does, as the narrower can then be tried first.
   */
  async checkAnyPeers(connection: Connection, { ikepolicy }: Policies): Promise<void> {
    const own = offerOf(ikepolicy);
    const conflict = (await this.#toSamePeer(connection)).find(({ policies }) => {
      const other = offerOf(policies.ikepolicy);
      const sameExchange = policies.ikepolicy.additional_key_exchange === ikepolicy.additional_key_exchange;
      return !sameExchange || (!covers(own, other) && !covers(other, own));
    });
    if (!conflict) return;
    throw new ApiError(
      'HTTPBadRequest',
      `Invalid ikepolicy_id: connection ${conflict.row.id} also has the peer_address ${ANY_ADDRESS}, and the algorithms of its IKE policy conflict with these. They are chosen before a peer has said who it is, so use one IKE policy for both.`,
    );
  }

  /** A gateway's spec holds the CAs and CRLs of all its connections, and must fit in one message. */
  async checkTrustSize(connection: Connection): Promise<void> {
    const unstored = [connection, ...this.#added.map(({ row }) => row)];
    const total = unstored.reduce(
      (sum, { peer_ca, peer_crl }) => sum + (peer_ca?.length ?? 0) + (peer_crl?.length ?? 0),
      await trustSizeOfRouter(this.#db, this.#routerId, connection.id),
    );
    if (total <= MAX_TRUST_CHARACTERS) return;
    throw new ApiError(
      'HTTPBadRequest',
      `The peer_ca and peer_crl of the router's connections would have ${total} characters, and the limit is ${MAX_TRUST_CHARACTERS}.`,
    );
  }

  async checkV1Pairs(connection: Connection, policies: Policies, pairs: number): Promise<void> {
    const sharing = (await this.#toSamePeer(connection)).filter(
      ({ row, policies: { ikepolicy } }) =>
        ikepolicy.ike_version === 'v1' && row.peer_id === connection.peer_id && row.local_id === connection.local_id,
    );
    const total = [...sharing, { policies, pairs }].reduce(
      (sum, each) => sum + each.pairs * v1PairWeight(each.policies),
      0,
    );
    if (total <= MAX_V1_PAIRS_PER_PEER) return;
    throw new ApiError(
      'HTTPBadRequest',
      `The router's IKEv1 connections to this peer_address would have ${total} pairs of subnets, and can have ${MAX_V1_PAIRS_PER_PEER}. A pair counts several times if its IPsec policy has extra algorithms. Use wider CIDRs, or ike_version v2.`,
    );
  }

  /**
   * A CIDR needs only some part that the router can reach, so that a hub can name one block for all its spokes. One that
   * is wider than the connection's own peer CIDRs counts too, or the first spoke could not name that block.
   */
  async checkReachable(
    connection: Connection,
    cidrs: readonly string[],
    ports: RouterPorts,
    ownPeers: readonly string[],
  ): Promise<void> {
    const others = [...(await this.#storedOn(this.#routerId)), ...this.#added];
    const reachable = [
      ...insideCidrsOf(await getRow(this.#db, ROUTERS, this.#routerId), ports),
      ...others.flatMap(({ row, peerCidrs }) => (row.id === connection.id ? [] : peerCidrs)),
    ].map(rangeOf);
    const unreachable = cidrs.find((cidr) => {
      const range = rangeOf(cidr);
      const wider = ownPeers.some((peer) => peer !== cidr && contains(range, rangeOf(peer)));
      return !wider && !reachable.some((each) => overlaps(each, range));
    });
    if (!unreachable) return;
    throw new ApiError(
      'HTTPBadRequest',
      `Invalid extra_local_cidrs: the router cannot reach ${unreachable}. It is not on a subnet of the router, behind a route of it to one, or in another connection's peer CIDRs.`,
    );
  }

  async checkInside(connection: Connection, ports: RouterPorts): Promise<void> {
    const { local_inside_address: local, peer_inside_address: peer } = connection;
    if (local === null || peer === null) return;
    const link = { local, peer };
    const others = await this.#others(connection);
    checkInsideIsFree(link, [
      ...allPorts(ports).flatMap(({ addresses }) =>
        addresses.map(({ cidr }) => ({ cidr, what: `the router's subnet ${cidr}` })),
      ),
      ...others.flatMap(({ id, local_inside_address: local, peer_inside_address: peer }) =>
        (local && peer ? cidrsDeniedTo(link, { local, peer }) : []).map((cidr) => ({
          cidr,
          what: `the inside network of connection ${id}`,
        })),
      ),
      ...[connection, ...others].flatMap(({ peer_address: address }) =>
        isAddress(address) ? { cidr: address, what: `the peer_address ${address}` } : [],
      ),
    ]);
  }

  async checkPeerAddress(connection: Connection): Promise<void> {
    const { id, peer_address: address } = connection;
    if (!isAddress(address)) return;
    const others = [...(await this.#storedInside(this.#routerId)), ...this.#added.map(({ row }) => row)];
    const holder = [connection, ...others.filter((row) => row.id !== id)].find(
      ({ local_inside_address: local, peer_inside_address: peer }) =>
        local && peer && cidrsOfLink({ local, peer }).some((cidr) => contains(rangeOf(cidr), rangeOf(address))),
    );
    if (holder) throw invalidField('peer_address', `${address} is in the inside network of connection ${holder.id}`);
  }

  async checkPrefixes(connection: Connection): Promise<void> {
    if (connection.peer_asn === null) return;
    const learning = [connection, ...(await this.#others(connection))].filter(({ peer_asn }) => peer_asn !== null);
    const total = learning.reduce((sum, row) => sum + row.bgp_max_prefixes, 0);
    if (total <= MOST_PREFIXES_OF_ROUTER) return;
    const why = `the router's connections would accept ${total} prefixes together, and may accept ${MOST_PREFIXES_OF_ROUTER}`;
    throw invalidField('bgp_max_prefixes', why);
  }

  async #others({ id }: Connection): Promise<Connection[]> {
    const all = [...(await this.#storedOn(this.#routerId)), ...this.#added];
    return all.flatMap(({ row }) => (row.id === id ? [] : row));
  }

  async #toSamePeer({ id, peer_address }: Connection): Promise<Sibling[]> {
    const all = [...(await this.#storedTo(peer_address)), ...this.#added];
    return all.filter(({ row }) => row.id !== id && row.peer_address === peer_address);
  }

  async #load(reading: Promise<Connection[]>): Promise<Sibling[]> {
    const rows = await reading;
    const { localSubnetsOf, peersOf } = await loadSelectors(this.#db, rows);
    const ikeOf = memoize((id) => getRow(this.#db, IKE_POLICIES, id));
    const ipsecOf = memoize((id) => getRow(this.#db, IPSEC_POLICIES, id));
    const siblings: Sibling[] = [];
    for (const row of rows) {
      const locals = Math.max(localSubnetsOf(row).length, 1) + splitList(row.extra_local_cidrs).length;
      const peerCidrs = peersOf(row);
      const [ikepolicy, ipsecpolicy] = [await ikeOf(row.ikepolicy_id), await ipsecOf(row.ipsecpolicy_id)];
      const policies = policiesOfRows({ ikepolicy, ipsecpolicy });
      const pairs = row.tunnel_type === 'route' ? 1 : locals * peerCidrs.length;
      siblings.push({ row, policies, pairs, peerCidrs });
    }
    return siblings;
  }
}
