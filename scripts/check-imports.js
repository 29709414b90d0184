// check-imports.js FOLDER: fails if an import between the folder's parts points the wrong way.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';

const MAY_IMPORT = {
  cli: ['bus', 'client', 'ipsec', 'lab', 'server', 'agent', 'config', 'contract', 'model', 'wire', 'linux', 'runtime'],
  lab: ['bus', 'client', 'contract', 'model', 'linux', 'runtime'],
  server: ['bus', 'client', 'ipsec', 'contract', 'model', 'wire', 'runtime'],
  agent: ['bus', 'ipsec', 'contract', 'model', 'wire', 'linux', 'runtime'],
  config: ['model', 'wire', 'runtime'],
  bus: ['contract', 'wire', 'runtime'],
  client: ['ipsec', 'model', 'runtime'],
  contract: ['model'],
  ipsec: ['model'],
  model: [],
  wire: ['runtime'],
  linux: ['runtime'],
  runtime: [],
};

const root = process.argv[2];
const partOf = (path) => path.split(sep)[0];
const faults = [];
for (const file of readdirSync(root, { recursive: true }).filter((name) => name.endsWith('.ts'))) {
  const from = partOf(file);
  if (!MAY_IMPORT[from]) faults.push(`${file}: ${from} is not a known part`);
  for (const [, target] of readFileSync(join(root, file), 'utf8').matchAll(
    /\b(?:from|import)\s*\(?['"](\.[^'"]*)['"]/g,
  )) {
    const to = partOf(join(dirname(file), target));
    if (to !== from && !MAY_IMPORT[from]?.includes(to)) faults.push(`${file}: ${from} may not import ${to}`);
  }
}
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
