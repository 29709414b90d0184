import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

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

/** The processor seconds of a process, and unless `alone` those of the programs that it has run to their end. */
export function cpuOf(pid, { alone = false } = {}) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
  return fields.slice(11, alone ? 13 : 15).reduce((sum, ticks) => sum + Number(ticks), 0) / 100;
}
