// npm run bench [-- NAME...]
import { cpus } from 'node:os';
import { HAS_ESP } from '../test/support/peer.js';

const ALL = ['first-connection', 'cluster', 'recovery', 'host-death', 'ha'];

const wanted = process.argv.length > 2 ? process.argv.slice(2) : ALL;
if (wanted.some((name) => !ALL.includes(name))) {
  console.error(`The benchmarks are: ${ALL.join(', ')}.`);
  process.exit(2);
}
console.log(
  `${cpus().length} x ${cpus()[0].model}, Node ${process.version}, ESP in ${HAS_ESP ? 'the kernel' : 'user space'}`,
);
for (const name of wanted) await import(`./${name}.js`);
