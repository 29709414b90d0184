/**
 * Keeps tagged and untagged frames apart on the host's bridges.
 *
 * A bridge that does not filter VLANs floods every VLAN's frames to every port, and passes any tag that a port sends.
 * So each of our ports there is in a device group, and one nftables table says what each group carries. The table names
 * no port and never changes, so it needs no work when a router comes or goes. It touches no one else's ports.
 *
 * A router's kernel ignores tagged frames and sends none, and a VLAN device takes only its own. The table is a second
 * line behind that.
 */
import { applyTable } from '../../../linux/nftables.js';
import type { Log } from '../../../runtime/log.js';
import { Loop } from '../../../runtime/loop.js';

/** The device group of a router's link to a flat network. */
export const UNTAGGED_GROUP = 0x43560001;
/** The device group of a VLAN network's trunk. */
export const TRUNK_GROUP = 0x43560002;

/** A reload of the host's firewall may remove the table. */
const RELOAD_MS = 60_000;

const TAGS = '{ 0x8100, 0x88a8 }';

function rulesFor(group: 'iifgroup' | 'oifgroup'): string[] {
  // VLAN 0 is no VLAN, and only carries a priority. Linux looks past it, so it must not hide another tag.
  return [
    `meta ${group} ${UNTAGGED_GROUP} vlan id 0 vlan type != ${TAGS} accept`,
    `meta ${group} ${UNTAGGED_GROUP} ether type ${TAGS} drop`,
    `meta ${group} ${TRUNK_GROUP} vlan id != 0 accept`,
    `meta ${group} ${TRUNK_GROUP} drop`,
  ];
}

function setTagFilter(): Promise<void> {
  const table = {
    sent: { hook: 'type filter hook prerouting priority -200', rules: rulesFor('iifgroup') },
    received: { hook: 'type filter hook postrouting priority -200', rules: rulesFor('oifgroup') },
  };
  return applyTable(undefined, 'culvert_tags', table, { family: 'bridge' });
}

/** Keeps the table in place until the returned function is called. The table stays after that, as the routers do. */
export function keepTagFilter(log: Log): () => Promise<void> {
  const loop = new Loop({ task: 'set the VLAN tag filter', log, everyMs: RELOAD_MS, run: setTagFilter });
  loop.wake();
  return () => loop.stop();
}
