/**
 * The part of BIRD's configuration by which two gateways tell each other what their tunnels can carry. Pure.
 *
 * They run internal BGP over the transit network, with BFD. Each route names its connection in two communities, and the
 * other gateway puts it into that connection's kernel table. None of these routes is ever advertised to a peer.
 *
 * The large community has 64 bits of the connection's id. The other has only a hash, and is all that an older agent
 * sends or reads.
 */
import { type IpVersion, versionOf } from '../../../model/addresses.js';
import { TABLES } from '../../ike/routing-plan.js';
import { type BestPathGroup, type ConnectionRef, hashOf } from '../twin/egress.js';
import type { TwinPlan } from '../twin/plan.js';
import { kernelSettings, RETRY_TIMERS, tableOf } from './names.js';

/** Both ends are ours, so any number will do. */
const ASN = 65_000;

export const twinProtocolOf = (version: IpVersion): string => `twin${version}`;
const sharedTableOf = (version: IpVersion): string => `shared${version}`;
const communityOf = ({ id }: ConnectionRef): string => `(${ASN}, ${hashOf(id)})`;
const largeCommunityOf = ({ id }: ConnectionRef): string => `(${ASN}, 0x${id.slice(0, 8)}, 0x${id.slice(-8)})`;

function addCommunities(connection: ConnectionRef): string {
  return `bgp_community.add(${communityOf(connection)}); bgp_large_community.add(${largeCommunityOf(connection)});`;
}

/** The condition that a route is the twin's, for one of these connections. */
function isFrom(version: IpVersion, connections: readonly ConnectionRef[]): string {
  const has = (attribute: string, communities: readonly string[]): string =>
    `${attribute} ~ [ ${communities.join(', ')} ]`;
  const fromOlder = `!(${has('bgp_large_community', [`(${ASN}, *, *)`])})`;
  return [
    `proto = "${twinProtocolOf(version)}"`,
    has('bgp_community', connections.map(communityOf)),
    `(${fromOlder} || ${has('bgp_large_community', connections.map(largeCommunityOf))})`,
  ].join(' && ');
}

export function twinConfig({ link: { addresses }, theirs, groups, learning, reaching }: TwinPlan): string[] {
  const sessions = addresses.map(({ own, other }) => {
    const version = versionOf(own);
    // As a route reflector it also passes on what it has learned from an internal peer.
    return `
ipv${version} table ${sharedTableOf(version)};
protocol bgp ${twinProtocolOf(version)} {
  debug { states };
  router id ${addresses[0]?.own}; local ${own} as ${ASN}; neighbor ${other} as ${ASN};
  direct; bfd on; graceful restart off; long lived graceful restart off; rr client; allow local as;
  hold time 9; ${RETRY_TIMERS}
  ipv${version} { table ${sharedTableOf(version)}; add paths on; next hop self; import all; export all; };
}`;
  });
  const learned = learning.map(
    (each) => `protocol pipe offer${each.device} {
  table ${tableOf(each)}; peer table ${sharedTableOf(each.version)}; import none;
  export filter {
    if source != RTS_BGP then reject;
    bgp_community.delete([ (*, *) ]); bgp_large_community.delete([ (*, *, *) ]);
    ${addCommunities(each)} bgp_local_pref = preference; accept;
  };
}`,
  );
  const staticName = ({ id }: ConnectionRef, index: number): string =>
    `reach${hashOf(id)}_${reaching.slice(0, index).filter((each) => hashOf(each.id) === hashOf(id)).length}`;
  const reached = reaching.map(
    (each, index) => `protocol static ${staticName(each, index)} {
  ipv${each.version} { table ${sharedTableOf(each.version)}; import filter { ${addCommunities(each)} accept; }; };
  ${each.prefixes.map((prefix) => `route ${prefix} unreachable;`).join(' ')}
}`,
  );
  const tables = theirs.map((each) => {
    const [family, name] = [`ipv${each.version}`, `${each.version}_${each.tag}`];
    return `${family} table theirs${name};
protocol pipe take${name} {
  table ${sharedTableOf(each.version)}; peer table theirs${name}; import none;
  export where ${isFrom(each.version, [each])};
}
protocol kernel pass${name} {
  ${kernelSettings(TABLES.twin + each.tag)}
  ${family} { table theirs${name}; import none; export all; };
}`;
  });
  return [...sessions, ...learned, ...reached, ...tables, ...groups.map(groupTable)];
}

/** BIRD's preference, which stands for the priority, has come from the other gateway as the local preference. */
function groupTable({ tag, version, own, theirs }: BestPathGroup): string {
  const table = `rivals${version}_${tag}`;
  const ours = own.map(
    (each) =>
      `protocol pipe ${table}_${each.device} { table ${tableOf(each)}; peer table ${table}; import none; export where source = RTS_BGP; }`,
  );
  return `ipv${version} table ${table};
${ours.join('\n')}
protocol pipe ${table}_twin {
  table ${sharedTableOf(version)}; peer table ${table}; import none;
  export filter {
    if !(${isFrom(version, theirs)}) then reject;
    preference = bgp_local_pref; bgp_local_pref = 100; accept;
  };
}
protocol kernel ${table}_kernel {
  ${kernelSettings(TABLES.twin + tag)}
  ipv${version} { table ${table}; import none; export all; };
}`;
}
