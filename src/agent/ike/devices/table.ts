/**
 * The nftables table that marks each packet with the device that is to carry it. A routing rule for each mark leads
 * there, and a packet without one takes the tunnels that have no device. This module only computes the table.
 *
 * It follows the SAs, so it is apart from the firewall, which alone says what may pass. It is there for as long as any
 * device is, and drops what a device that the firewall no longer knows still sends or gets.
 */
import type { Table } from '../../../linux/nftables.js';
import { rangeOf } from '../../../model/addresses.js';
import type { NamespaceLayout } from '../../datapath/datapath.js';
import {
  anyDevice,
  BYPASS_MARK,
  DEVICE_MARK,
  DEVICE_MASK,
  groupOfDevice,
  hasMark,
  hex,
  setMark,
} from '../../firewall/marks.js';
import { between, DROP, each, rules } from '../../firewall/match.js';
import { exemptPrefixes } from '../../firewall/prefixes.js';
import { FROM_TUNNEL, GATEWAY_SENDS } from '../../firewall/rules.js';
import { type Choice, choiceOf, type Path } from './choices.js';
import type { Selection } from './selection.js';

export const DEVICES_TABLE = 'culvert_devices';

export function devicesTable(
  layout: NamespaceLayout,
  { up, choices, configured }: Pick<Selection, 'up' | 'choices' | 'configured'>,
): Table {
  const deviceOf = ({ tunnel }: Path): number => tunnel.connection.device ?? 0;
  const answer = (path: Path): string[] =>
    send(choiceOf(path)).map((rule) => `ct mark & ${hex(DEVICE_MASK)} == ${hex(DEVICE_MARK | deviceOf(path))} ${rule}`);
  const note = (device: number): string => `${setMark(DEVICE_MARK | device, DEVICE_MASK, 'ct mark')} return`;
  const devices = [...new Set(configured.map(deviceOf))].filter(Boolean);
  const bypasses = `${hasMark(Number(BYPASS_MARK))} accept`;

  return {
    arrived: {
      hook: 'type filter hook prerouting priority -299',
      rules: [
        `${anyDevice('iif')} ${hasMark(DEVICE_MARK)} ${setMark(0, DEVICE_MARK)} accept`,
        `${anyDevice('iif')} ${DROP}`,
      ],
    },
    forwarded: {
      hook: 'type filter hook prerouting priority -80',
      rules: [...(up.length > 0 ? ['ct direction original jump note_arrival'] : []), bypasses, 'goto choose'],
    },
    originated: {
      hook: 'type route hook output priority -80',
      rules: [bypasses, ...each(GATEWAY_SENDS, 'accept'), 'goto choose'],
    },
    // Replies do not count, or a flow that has once failed over would stay on the standby.
    note_arrival: {
      rules: [
        ...devices.map((device) => `iifgroup ${groupOfDevice(device)} ${note(device)}`),
        ...each(FROM_TUNNEL, note(0)),
      ],
    },
    choose: {
      rules: [
        ...rules('daddr', exemptPrefixes(layout).map(rangeOf), 'accept'),
        ...(up.length > 0 ? ['ct direction reply jump answer'] : []),
        ...[...choices, ...configured.map(choiceOf)].flatMap(send),
      ],
    },
    answer: { rules: up.flatMap(answer) },
    left: {
      hook: 'type filter hook postrouting priority 210',
      rules: [`${anyDevice('oif')} ${hasMark(DEVICE_MARK)} ${DROP}`],
    },
  };
}

function send({ local, peer, devices }: Choice): string[] {
  const actions = devices.map((device, index) => {
    const share = index < devices.length - 1 ? `symhash mod ${devices.length} == ${index} ` : '';
    return `${share}${setMark(DEVICE_MARK | device, DEVICE_MASK)} accept`;
  });
  return (actions.length > 0 ? actions : ['accept']).flatMap((action) => between(local, peer, action));
}
