/** `explain` and `reset`. */
import type { Client } from '../../client/api-client.js';
import { type Diagnostics, diagnostics, type Step } from '../../model/diagnostics.js';
import { printable } from '../../model/printable.js';
import { withCurrentStatus } from '../../model/status.js';
import { age, duration, natOf, proposalText, size } from '../../model/units.js';
import { siteConnection } from '../../model/vpn.js';
import { print, printJson, table } from '../terminal/output.js';
import { findOne, type SessionFlags, withApi } from './session.js';

/** The exit status. It differs from 1, which means that the command could not be run. */
const NOT_UP = 2;
const SHOWN_EVENTS = 8;

const MARKS: Readonly<Record<Step['outcome'], string>> = {
  ok: 'ok',
  waiting: 'WAITING',
  warning: 'WARNING',
  failed: 'BROKEN',
  unchecked: '-',
};

type Flags = SessionFlags & { readonly json?: boolean };

export function explain(nameOrId: string, flags: Flags): Promise<number> {
  return withApi(flags, async (api) => {
    const { id, name } = await findOne(api, siteConnection, nameOrId);
    const found = await diagnose(api, id);
    if (flags.json) printJson(found);
    else print(reportOf(String(name), found));
    return blockingStepOf(found) ? NOT_UP : 0;
  });
}

export function reset(nameOrId: string, flags: Flags): Promise<number> {
  return withApi(flags, async (api) => {
    const { id } = await findOne(api, siteConnection, nameOrId);
    const answer = await api.request('PUT', `${siteConnection.path}/${id}/reset`);
    if (flags.json) printJson(answer.reset);
    else print(`The agent closes the SAs of ${id} and starts again. To follow it: culvert explain ${id}`);
    return 0;
  });
}

export async function diagnose(api: Client, id: string): Promise<Diagnostics> {
  return diagnostics.parse((await api.request('GET', `${siteConnection.path}/${id}/diagnostics`)).diagnostics);
}

export function blockingStepOf({ steps }: Diagnostics): Step | undefined {
  return steps.find(({ outcome }) => outcome === 'failed' || outcome === 'waiting');
}

export function warningsOf({ warnings }: Diagnostics): string[] {
  return warnings.map(({ message }) => `Warning: ${message}`);
}

function reportOf(name: string, found: Diagnostics): string {
  const { connection_id, status, steps, events } = withCurrentStatus(found);
  const notable = blockingStepOf(found) ?? steps.find(({ advice }) => advice);
  const eventRows = events
    .slice(0, SHOWN_EVENTS)
    .map(({ at, message, count }) => [`${age(at)} ago`, count > 1 ? `${message} (${count} times)` : message]);
  return [
    printable(`${name} (${connection_id}) is ${status}.`.trimStart()),
    table(steps.map(({ outcome, title }) => [MARKS[outcome], title])),
    notable && printable([notable.reason, notable.advice].filter(Boolean).join(': ')),
    warningsOf(found).map(printable).join('\n'),
    table(factsOf(found)),
    table(eventRows),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function factsOf(found: Diagnostics): string[][] {
  const { last_failure: failure, packets_in, packets_out, bytes_in, bytes_out } = found;
  const rekey = (seconds: number | null): string => (seconds === null ? '' : `; rekey in ${duration(seconds)}`);
  const counted = `${packets_in} packets (${size(bytes_in ?? 0)}) in, ${packets_out} (${size(bytes_out ?? 0)}) out`;
  return [
    ...(found.source === 'stale' || found.source === 'stock_agent' ? [['Agent', found.source_detail]] : []),
    ...found.ike_sas.map((sa) => [
      `IKE${sa.version}`,
      `${sa.local_address} to ${sa.peer_address}, ${natOf(sa)}; ${proposalText(sa)}${rekey(sa.rekey_in)}`,
    ]),
    ...found.child_sas.map((sa) => [
      'IPsec',
      `${sa.local_cidrs} to ${sa.peer_cidrs}; ${proposalText(sa)}${rekey(sa.rekey_in)}`,
    ]),
    ...found.pairs.filter(({ state }) => state === 'down').map(({ local, peer }) => ['No SA', `${local} to ${peer}`]),
    ...(packets_in === null ? [] : [['Traffic', counted]]),
    ...(failure ? [['Last failure', `${failure.reason}, ${age(failure.at)} ago`]] : []),
  ];
}
