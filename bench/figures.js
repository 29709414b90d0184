import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readProc } from '../dist/linux/processes.js';

export function percentile(times, share) {
  return times.toSorted((a, b) => a - b)[Math.max(Math.ceil(share * times.length) - 1, 0)];
}

/** Three significant digits. */
export const rounded = (value) => Number(value.toPrecision(3));

export function report(what, times) {
  const [least, median, p99] = [0, 0.5, 0.99].map((share) => rounded(percentile(times, share)));
  console.log(`${what}: median ${median} ms, least ${least} ms, p99 ${p99} ms, of ${times.length}`);
}

/** Leaves figures for run.js to compare. */
export function handOver(name, figures) {
  writeFileSync(join(process.env.CULVERT_BENCH_DIR, `${name}.json`), JSON.stringify(figures));
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export async function rounds(count, measure) {
  const times = [];
  for (let round = 0; round < count; round++) times.push(await measure(round));
  return times;
}

/** The proportional set size, in MiB: pages that several processes share are divided among them. */
export function memoryOf(...pids) {
  const kib = pids.map((pid) => Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]));
  return kib.reduce((sum, each) => sum + each, 0) / 1024;
}

/** Undefined for a process that has ended. */
function statOf(pid) {
  const [, name, rest] = /\((.*)\) (.*)/.exec(readProc(pid, 'stat') ?? '') ?? [];
  if (!rest) return undefined;
  const fields = rest.split(' ').map(Number);
  return { name, parent: fields[1], own: (fields[11] + fields[12]) / 100, reaped: (fields[13] + fields[14]) / 100 };
}

/**
 * The processor seconds of a process. Unless `alone`, they include those of the programs that it has run to their end, of
 * the shells that it runs them from, and of its `ip monitor`s.
 */
export function cpuOf(pid, { alone = false } = {}) {
  const self = statOf(pid);
  if (alone) return self.own;
  const all = readdirSync('/proc').filter(Number).map(statOf);
  const helpers = all.filter((each) => each?.parent === pid && ['sh', 'ip'].includes(each.name));
  return [self, ...helpers].reduce((sum, { own, reaped }) => sum + own + reaped, 0);
}
