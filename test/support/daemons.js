// The daemons that agents have started, found in /proc, so that no pid file is trusted.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

function processOf(pid, name) {
  try {
    const [, command, state, parent] = /^\d+ \((.*)\) (\S) (\d+)/s.exec(readFileSync(`/proc/${pid}/stat`, 'utf8'));
    if (command !== name || state === 'Z') return [];
    return { pid: Number(pid), parent: Number(parent), inode: statSync(`/proc/${pid}/ns/net`).ino };
  } catch (error) {
    if (['ENOENT', 'ESRCH', 'EACCES'].includes(error.code)) return [];
    throw error;
  }
}

/**
 * Each daemon of this name but the far ends', as { pid, children, host, routerId }. One whose namespace has been
 * deleted has no host and no router.
 */
export function daemons(cloud, name) {
  const places = cloud.lab.hosts.flatMap((host) =>
    host.machine.namespaces().map((namespace) => ({
      host,
      routerId: namespace.replace(/^q(router|vpn)-/, ''),
      inode: statSync(join(host.machine.dir, 'netns', namespace), { throwIfNoEntry: false })?.ino,
    })),
  );
  const all = readdirSync('/proc').flatMap((entry) => (/^\d+$/.test(entry) ? processOf(entry, name) : []));
  return all
    .filter(({ parent }) => parent !== process.pid && !all.some(({ pid }) => pid === parent))
    .map(({ pid, inode }) => ({
      ...places.find((place) => place.inode === inode),
      pid,
      children: all.filter(({ parent }) => parent === pid).map((child) => child.pid),
    }));
}
