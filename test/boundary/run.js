// The boundary test at any length. scripts/test-boundary runs it; see docs/boundary-test.md.
import { Command, Option } from 'commander';
import { plant } from '../support/plant.js';
import { Boundary } from './boundary.js';
import { BUGS } from './bugs.js';

const number = (text) => Number.parseInt(text, 10);
const {
  provider,
  engine,
  seed,
  configurations,
  routed,
  twins,
  from,
  plant: bug,
} = new Command('scripts/test-boundary')
  .addOption(new Option('--provider <name>').choices(['l3', 'ovn']).default('l3'))
  .addOption(new Option('--engine <name>').choices(['strongswan', 'libreswan']).default('strongswan'))
  .option('--seed <n>', 'fixes the routers, connections and packets', number, 1)
  .option('--configurations <n>', 'how many sets of connections to try, ten on each router', number, 100)
  .option('--routed <n>', 'how many of the ten have route-based tunnels', number, 5)
  .addOption(new Option('--twins', 'gives the router two gateways').implies({ provider: 'ovn' }))
  .addOption(new Option('--plant <bug>', 'puts a bug into the agent, so the run must fail').choices(Object.keys(BUGS)))
  .option('--from <n>', 'skip this many routers, to get back to a failure', number, 0)
  .parse()
  .opts();

if (bug) plant(BUGS[bug]);
const patienceMs = Number(process.env.CULVERT_DEADLINE_MS) || undefined;
const boundary = new Boundary({ provider, engine, hosts: twins ? 2 : 1, patienceMs });
const summary = () => JSON.stringify({ ...boundary.counts, packets: boundary.prober.counts });
let failure;
try {
  await boundary.start();
  failure = await boundary.run({
    seed,
    count: configurations,
    routed,
    twins,
    from,
    onRouter: () => console.log(summary()),
  });
  if (failure && !bug) console.error(boundary.stage.cloud.story());
} finally {
  await boundary.destroy();
}
if (failure) {
  const { wrong, index, ...configuration } = failure;
  console.log(`${JSON.stringify(configuration)}\n${wrong.map((line) => `WRONG: ${line}\n`).join('')}`);
  console.log(`To get back to it, add: --seed ${seed} --from ${index}`);
} else console.log('Every packet fared as the model says.');
process.exit(failure || boundary.counts.configurations === 0 ? 1 : 0);
