/** Tells whether anything in a namespace has changed, for a tenth of what it costs to set everything again. */
import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { z } from 'zod';
import { groupBy } from '../runtime/group-by.js';
import { BIRD_PROTOCOL } from './policy-routing.js';
import { pathOf } from './programs.js';
import { CommandError, type Namespace, run } from './run.js';

const AT_ONCE = 4;
const END_OF_NETWORK = 'end of network\n';

// `ip` exits after it has listed policies, so that comes last.
// BIRD's routes are left out. They come and go as peers please, there can be very many, and it repairs them itself.
const NETWORK = `"$0" -Numeric -oneline -force -batch - <<END | "$2" --text -v ' proto ${BIRD_PROTOCOL} '
link show
address show
route show table all
rule show
xfrm state count
xfrm policy count
xfrm policy list priority 1
END
"$0" -6 rule show
printf '${END_OF_NETWORK}'`;

// No monitor tells of these for all namespaces at once.
// dash reads a byte at a time, and a sysctl ends after its first: `read` fails, but has the digit.
const SETTINGS = `cd /proc/sys/net
for file in ipv4/ip_forward ipv6/conf/all/forwarding ipv4/conf/all/rp_filter ipv4/conf/all/arp_*; do
  read -r value <"$file"; echo "$value"
done
exec "$1" --stateless list ruleset`;

/**
 * Returns a digest of each namespace's links, addresses, routes, IPsec state, forwarding and firewall. It also covers
 * the outer ends of its veths, which are looked for in `outside`, and the links there whose alias is the name of such
 * an end's bridge. A namespace that cannot be read has no digest.
 *
 * `networks` has, by namespace, what earlier calls have read of all but the sysctls and the firewall. That is not read again
 * until the caller removes it.
 */
export async function fingerprints(
  namespaces: readonly string[],
  outside: readonly Namespace[],
  networks: Map<string, string> = new Map(),
): Promise<Map<string, string>> {
  const ends = await Promise.all(outside.map(linksOf));
  const byAlias = groupBy(
    ends.flatMap((each) => [...each.values()]),
    ([{ ifalias }]) => ifalias,
  );
  const withAliased = (end: Attached | undefined): unknown => [end, end?.[0].master && byAlias.get(end[0].master)];
  const known = namespaces.filter((each) => networks.has(each));
  const unknown = namespaces.filter((each) => !networks.has(each));
  const settings = await dump(SETTINGS, known);
  for (const [namespace, text] of await dump(`${NETWORK}\n${SETTINGS}`, unknown)) {
    const [network = '', rest = ''] = text.split(END_OF_NETWORK);
    networks.set(namespace, network);
    settings.set(namespace, rest);
  }
  const digests = new Map<string, string>();
  for (const [namespace, text] of settings) {
    const network = networks.get(namespace) ?? '';
    const others = [...network.matchAll(/@if(\d+):/g)].map(([, peer]) =>
      ends.map((each) => withAliased(each.get(Number(peer)))),
    );
    digests.set(
      namespace,
      createHash('sha256')
        .update(network + text + JSON.stringify(others))
        .digest('base64'),
    );
  }
  return digests;
}

/** What the script prints in each namespace. One in which it fails is left out. */
async function dump(script: string, namespaces: readonly string[]): Promise<Map<string, string>> {
  const args = ['-c', script, pathOf('ip'), pathOf('nft'), pathOf('grep')];
  const dumps = new Map<string, string>();
  await pLimit(AT_ONCE).map(namespaces, async (namespace) => {
    try {
      dumps.set(namespace, await run('sh', args, { namespace }));
    } catch (error) {
      if (!(error instanceof CommandError)) throw error;
    }
  });
  return dumps;
}

const link = z.looseObject({
  ifindex: z.number(),
  ifname: z.string(),
  master: z.string().optional(),
  ifalias: z.string().optional(),
});
type Attached = [link: z.output<typeof link>, bridge: z.output<typeof link> | undefined];

/** By index, each with its bridge. */
async function linksOf(namespace: Namespace): Promise<Map<number, Attached>> {
  const output = await run('ip', ['-json', 'link', 'show'], { namespace });
  const links = z.array(link).parse(JSON.parse(output));
  const byName = new Map(links.map((each) => [each.ifname, each]));
  return new Map(links.map((each) => [each.ifindex, [each, byName.get(each.master ?? '')]]));
}
