/**
 * The nftables table that marks packets for the twin, and the routing rules for those marks. This module only computes
 * them. It comes after the choice among the gateway's own devices, which holds for a packet that it leaves alone.
 */
import type { Table } from '../../../linux/nftables.js';
import type { Rule } from '../../../linux/policy-routing.js';
import {
  BYPASS_MARK,
  DEVICE_MARK,
  DEVICE_MASK,
  hasMark,
  hex,
  setMark,
  TUNNEL_LINK_PREFIX,
  TWIN_MASK,
} from '../../firewall/marks.js';
import { between } from '../../firewall/match.js';
import { fromTwin } from '../../firewall/twin.js';
import { RULE_PRIORITIES, TABLES } from '../../ike/routing-plan.js';
import { type Device, FIRST_DEVICE_TAG, FIRST_GROUP_TAG, type Tag, type TwinPath } from './egress.js';
import type { TwinPlan } from './plan.js';

export const TWIN_TABLE = 'culvert_twin';

const markOf = (egress: Tag | Device): number =>
  0x10000 * ('tag' in egress ? egress.tag : FIRST_DEVICE_TAG + egress.device);
/**
 * The marks of best-path groups and of devices have these bits. Their tables can lead into the gateway's own tunnels.
 */
const WITH_OWN_ROUTES = 0x10000 * FIRST_GROUP_TAG;
const UNMARK = setMark(0, TWIN_MASK);
const ROUTED = 'fib daddr . mark';

/** `transit` is the name of the gateway's link to the transit network. */
export function twinTable({ link, paths }: TwinPlan, transit: string): Table {
  const actionsOf = ({ egress }: TwinPath): string[] => {
    if (egress === 'own') return [`${UNMARK} accept`];
    const asked = `${setMark(markOf(egress), TWIN_MASK)} ${ROUTED}`;
    const kept = `${asked} oifname "${TUNNEL_LINK_PREFIX}*" ${UNMARK} accept`;
    // The device's mark keeps the kernel's IPsec policies from taking the packet.
    const passed = `${asked} oifname "${transit}" ${setMark(DEVICE_MARK, DEVICE_MASK)} accept`;
    return 'device' in egress ? [kept] : 'own' in egress ? [kept, passed] : [passed];
  };
  return {
    choose: {
      hook: 'type filter hook prerouting priority -70',
      rules: [
        `${hasMark(Number(BYPASS_MARK))} accept`,
        `${fromTwin(transit, link)} accept`,
        ...paths.flatMap((path) => actionsOf(path).flatMap((action) => between(path.local, path.peer, action))),
        UNMARK,
      ],
    },
  };
}

export function twinRoutingRules({ theirs, groups, paths }: TwinPlan): Rule[] {
  const egresses = paths.flatMap(({ egress }) => (egress !== 'own' && 'device' in egress ? egress : []));
  const devices = [...new Map(egresses.map((each) => [each.device, each])).values()];
  const toTable = (egress: Tag | Device, table: number): Rule => ({
    family: egress.version,
    priority: RULE_PRIORITIES.twin,
    table,
    match: ['fwmark', `${hex(markOf(egress))}/${hex(TWIN_MASK)}`],
  });
  return [
    ...[...theirs, ...groups].map((each) => toTable(each, TABLES.twin + each.tag)),
    ...devices.map((each) => toTable(each, TABLES.devices + each.device)),
    // The later rules would answer with any other tunnel of this gateway, though the twin may have a better one.
    ...[...new Set(devices.map(({ version }) => version))].map((family) => ({
      family,
      priority: RULE_PRIORITIES.twin + 1,
      match: ['fwmark', `${hex(WITH_OWN_ROUTES)}/${hex(WITH_OWN_ROUTES)}`],
      action: ['blackhole'],
    })),
  ];
}
