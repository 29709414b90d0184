/** What an import prints. It names objects by id and fields by name, so neither keys nor tenants' text get in. */
import { groupBy } from '../../runtime/group-by.js';
import { GENERAL_DIFFERENCES } from './differences.js';
import { type Finding, KINDS, nameOf, type Ref, TITLES } from './items.js';
import type { Plan } from './merge.js';

export interface ImportResult {
  readonly plan: Plan;
  readonly differences: readonly Finding[];
  readonly beyondNeutron: readonly Finding[];
  /** What concerns no single object. */
  readonly remarks: readonly string[];
}

export function formatReport({ plan, differences, beyondNeutron, remarks }: ImportResult, dryRun: boolean): string {
  const columns: [string, readonly Ref[]][] = [
    ['added', plan.add],
    ['updated', plan.update],
    ['removed', plan.remove],
    ['unchanged', plan.same],
    ['kept', plan.kept.map(({ about }) => about)],
    ['not taken', plan.refused.map(({ about }) => about)],
  ];
  const line = (title: string, cells: readonly (string | number)[]): string =>
    title.padEnd(14) + cells.map((cell) => String(cell).padStart(11)).join('');
  const count = (kind: string): number[] => columns.map(([, refs]) => refs.filter((ref) => ref.kind === kind).length);
  const titles = columns.map(([title]) => title);
  const changes = plan.add.length + plan.update.length + plan.remove.length;
  const removed = plan.remove.map((about) => ({ about, text: 'Gone from Neutron.' }));
  return [
    line('', titles),
    ...KINDS.map((kind) => line(TITLES[kind], count(kind))),
    ...section('Will behave differently', [
      '  Every connection:',
      ...GENERAL_DIFFERENCES.map((text) => `    ${text}`),
      ...remarks.map((text) => `  ${text}`),
      ...grouped(differences),
    ]),
    ...section('Removed from Culvert', grouped(removed)),
    ...section('Kept as it is in Culvert', grouped(plan.kept)),
    ...section('Runs only under Culvert', grouped(beyondNeutron)),
    ...section('Not taken', [...grouped(plan.refused), ...(plan.refused.length > 0 ? NOT_TAKEN : [])]),
    '',
    dryRun
      ? `A dry run: nothing was written. An import would make ${changes} change(s).`
      : `Made ${changes} change(s).`,
    '',
  ].join('\n');
}

const NOT_TAKEN = [
  '  Correct or delete these in Neutron, and import again. Under Culvert, a connection that is not taken has no tunnel,',
  "  and nothing keeps the traffic for its peer CIDRs from leaving by the router's gateway.",
];

function section(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? ['', `${title}:`, ...lines] : [];
}

function grouped(findings: readonly Finding[]): string[] {
  return [...groupBy(findings, ({ text }) => text)].flatMap(([text, group]) => [
    `  ${text}`,
    ...group.map(({ about, detail }) => `    ${nameOf(about)}${detail ? ` (${detail})` : ''}`),
  ]);
}
