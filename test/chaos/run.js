// Injects faults into a cluster on OVN under traffic and change, and checks Culvert's promises. See docs/faults.md.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Cloud } from '../support/cloud.js';
import { BUGS } from './bugs.js';
import { Checker } from './checker.js';
import { CONTROL_FAULTS, DATA_FAULTS } from './faults.js';
import { Random } from './random.js';
import { Tenants } from './tenants.js';

const USAGE = `usage: npm run chaos -- [--seed N] [--faults N] [--plant ${Object.keys(BUGS).join('|')}]`;
const SITES = 4;
/** How long the cloud may take to become right: less than the agents' periodic check. */
const PATIENCE_MS = 40_000;

function readOptions() {
  const options = {
    seed: { type: 'string', default: '1' },
    faults: { type: 'string', default: '500' },
    plant: { type: 'string' },
  };
  try {
    const { seed, faults, plant } = parseArgs({ options }).values;
    if (/^\d+ \d+$/.test(`${seed} ${faults}`) && (!plant || Object.hasOwn(BUGS, plant)))
      return { seed: Number(seed), faults: Number(faults), plant };
  } catch {
    // The usage says it all.
  }
  console.error(USAGE);
  return process.exit(2);
}

const { seed, faults, plant } = readOptions();
if (plant) process.env.NODE_OPTIONS = `--import=${new URL(`plant.js?bug=${plant}`, import.meta.url)}`;

// The periodic check keeps its default of 60 s, so that it cannot cover for a lost hint or event.
const config = `[DEFAULT]\nagent_down_time = 2\nallow_automatic_vpnagent_failover = true\n[culvert]\npending_timeout = 1\n`;
const cloud = new Cloud({ provider: 'ovn', cluster: true, hosts: 3, gateway: 3, config });
const random = new Random(seed);
const tally = new Map();
let checker;
let violations = [];
try {
  await cloud.start(2);
  const tenants = await new Tenants(cloud, new Random(seed + 1)).build(SITES);
  // Most planted bugs show as a wait that runs out. A lost write does not, and must not be taken for slow healing.
  checker = await new Checker(cloud, tenants, plant && plant !== 'lost-write' ? 5000 : PATIENCE_MS).start();
  console.log(`Seed ${seed}: ${faults} faults${plant ? `, with the bug "${plant}" planted` : ''}`);

  // A round is a few faults that overlap, under change; then all is mended, and the cloud must become quiet and right.
  for (let done = 0, round = 1; done < faults && violations.length === 0; round++) {
    // Routers fail over only in rounds that leave the servers their broker and database.
    const pool = [DATA_FAULTS, [...CONTROL_FAULTS, ...DATA_FAULTS], DATA_FAULTS, CONTROL_FAULTS][round % 4];
    const harmless = pool === CONTROL_FAULTS;
    const kinds = random.shuffled(pool);
    const chosen = kinds.slice(0, Math.min(random.between(3, 6), faults - done)).map((kind) => ({
      ...kind({ cloud, random, sites: tenants.sites }),
      afterMs: random.between(0, 1500),
      forMs: random.pick([0, 200, 1000, 4000]),
    }));
    const startedAt = performance.now();
    checker.begin(harmless);
    const changing = tenants.change();
    await Promise.all(
      chosen.map(async ({ kind, afterMs, forMs, inject, mend }) => {
        await sleep(afterMs);
        await inject();
        await sleep(forMs);
        await mend?.();
        tally.set(kind, (tally.get(kind) ?? 0) + 1);
      }),
    );
    await changing.stop();
    const mendedAt = performance.now();
    violations = await checker.judge();
    done += chosen.length;
    const seconds = (from, to) => ((to - from) / 1000).toFixed(1);
    const what = chosen
      .map(({ kind, target, forMs }) => `${kind}${target ? ` ${target}` : ''} ${forMs / 1000} s`)
      .join(', ');
    console.log(
      `${done}: ${what}; took ${seconds(startedAt, mendedAt)} s, ${violations.length > 0 ? 'WRONG' : 'right'} ${seconds(mendedAt, performance.now())} s later`,
    );
  }
  if (violations.length === 0) violations = await checker.finish();
  console.log([...tally].map(([kind, count]) => `${count} x ${kind}`).join(', '));
  const moves = cloud.lab.servers.flatMap(({ service }) => service.log.match(/"from":"[^"]+","to":"/g) ?? []);
  console.log(`${moves.length} routers failed over; ${tenants.summary()}; ${checker.summary()}`);
  if (violations.length > 0 && !plant) console.error(cloud.story(20_000));
  console.log(
    violations.length > 0 ? violations.map((each) => `VIOLATION: ${each}`).join('\n') : 'No promise was broken.',
  );
} finally {
  checker?.stop();
  await cloud.destroy();
}
process.exit(violations.length > 0 ? 1 : 0);
