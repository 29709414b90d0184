export function report(what, times) {
  const sorted = times.toSorted((a, b) => a - b);
  const [least, median, most] = [0, 0.5, 1].map((share) => Math.round(sorted[Math.round(share * (times.length - 1))]));
  console.log(`${what}: median ${median} ms, from ${least} to ${most} ms, over ${times.length} rounds`);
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
