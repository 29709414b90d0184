import { onTestFinished } from 'vitest';
import { ip } from '../../dist/linux/ip.js';
import { until } from './rig.js';

/** charon learns of addresses from events, and misses those that overflow its socket. */
const AT_ONCE = 30;

/** Gives the far end an address in each of these /24s for the test, as ESP in user space needs. Returns the CIDRs. */
export async function borrow(peer, cidrs) {
  const addresses = cidrs.map((cidr) => cidr.replace('0/24', '1'));
  const change = (verb, some) => some.map((address) => ['address', verb, `${address}/32`, 'dev', 'lo']);
  for (let at = 0; at < addresses.length; at += AT_ONCE) {
    const [some, heard] = [addresses.slice(at, at + AT_ONCE), peer.log.length];
    await ip(peer.namespace, change('add', some));
    onTestFinished(() => ip(peer.namespace, change('delete', some)));
    await until('the far end to see its addresses', () => peer.log.includes(`${some.at(-1)} appeared`, heard));
  }
  return cidrs;
}
