import { readFileSync } from 'node:fs';

/**
 * Arguments of `prlimit` that let a process have 400 MiB more than `pid` has now. The cap is relative because it also
 * counts memory that is only reserved, of which Node 24 starts with over 500 MiB.
 */
export function capsAbove(pid, cpuSeconds) {
  const kib = Number(/^VmData:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  return [`--data=${(kib + 400 * 1024) * 1024}`, `--cpu=${cpuSeconds}`, '--core=0'];
}
