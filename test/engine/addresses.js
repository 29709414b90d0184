import { onTestFinished } from 'vitest';
import { ip } from '../../dist/linux/ip.js';

/** Gives the far end an address in each of these /24s for the test, as ESP in user space needs. Returns the CIDRs. */
export async function borrow({ namespace }, cidrs) {
  const each = (verb) => cidrs.map((cidr) => ['address', verb, cidr.replace('0/24', '1/32'), 'dev', 'lo']);
  await ip(namespace, each('add'));
  onTestFinished(() => ip(namespace, each('delete')));
  return cidrs;
}
