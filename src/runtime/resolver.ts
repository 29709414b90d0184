import { Resolver as DnsClient } from 'node:dns/promises';
import { readFile } from 'node:fs/promises';
import { isIP } from 'node:net';

const TIMEOUT_MS = 3000;

/** The addresses of a host name; none if it does not resolve in time. */
export type Resolver = (name: string) => Promise<string[]>;

/**
 * Looks in /etc/hosts and then in DNS, with no search list. The C library's resolver is not used: its lookups share two
 * threads and cannot be cancelled, so a few names whose servers are silent would hold up every other tenant's.
 */
export const systemResolver: Resolver = async (name) => {
  const listed = await inHostsFile(name);
  if (listed.length > 0) return listed;
  const client = new DnsClient({ timeout: 1000, tries: 2 });
  const timer = setTimeout(() => client.cancel(), TIMEOUT_MS);
  const answers = await Promise.allSettled([client.resolve4(name), client.resolve6(name)]);
  clearTimeout(timer);
  return answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
};

async function inHostsFile(name: string): Promise<string[]> {
  const wanted = name.toLowerCase().replace(/\.$/, '');
  const text = await readFile('/etc/hosts', 'utf8').catch(() => '');
  return text.split('\n').flatMap((line) => {
    const [address = '', ...names] = line.replace(/#.*/, '').trim().toLowerCase().split(/\s+/);
    return isIP(address) && names.includes(wanted) ? address : [];
  });
}
