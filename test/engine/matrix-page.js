// matrix-page.js RESULT...: writes what matrix.js found into docs/compatibility.md, from its last heading on.
import { readFileSync, writeFileSync } from 'node:fs';

const PAGE = new URL('../../docs/compatibility.md', import.meta.url);
const HEADING = '## Results\n';
const NAMES = { strongswan: 'strongSwan', libreswan: 'Libreswan', userspace: 'user space', kernel: 'kernel' };
const SIGNS = { yes: 'yes', together: 'same', refused: 'no', 400: '400' };

const runs = process.argv.slice(2).map((file) => JSON.parse(readFileSync(file, 'utf8')));
const columns = runs.flatMap((run) => ['v1', 'v2'].map((version) => ({ run, version })));
const row = (cells) => `| ${cells.join(' | ')} |\n`;

function table(policy) {
  const ofPolicy = ({ cells }) => cells.filter((cell) => cell.policy === policy);
  const titles = columns.map(
    ({ run, version }) => `${NAMES[run.engine]} ${run.version}, ${NAMES[run.esp]}, IKE${version}`,
  );
  const sign = (value, { run, version }) => {
    const cell = ofPolicy(run).find((each) => each.value === value && each.ike_version === version);
    return cell ? (SIGNS[cell.outcome] ?? '**fails**') : '';
  };
  const values = [...new Set(ofPolicy(runs[0]).map(({ value }) => value))];
  const rows = values.map((value) => row([`\`${value}\``, ...columns.map((column) => sign(value, column))]));
  return [row(['Value', ...titles]), row(['---', ...titles.map(() => '---')]), ...rows].join('');
}

const [introduction] = readFileSync(PAGE, 'utf8').split(HEADING);
writeFileSync(
  PAGE,
  `${introduction}${HEADING}\n### IKE policy\n\n${table('ike')}\n### IPsec policy\n\n${table('ipsec')}`,
);

const failures = runs.flatMap(({ cells, ...run }) =>
  cells.filter(({ outcome }) => !SIGNS[outcome]).map((cell) => ({ ...run, ...cell })),
);
for (const failure of failures) console.error(JSON.stringify(failure));
console.log(`${runs.flatMap(({ cells }) => cells).length - failures.length} passed, ${failures.length} failed`);
process.exitCode = failures.length > 0 ? 1 : 0;
