// Libreswan conflicts with strongSwan's packages, so tests use a copy that scripts/setup-kernel.sh has unpacked.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { requireSandbox } from '../../dist/lab/sandbox.js';
import { run, succeeds } from '../../dist/linux/run.js';

export const LIBEXEC = '/usr/libexec/ipsec';
export const COPY = join(process.env.CULVERT_CACHE ?? join(homedir(), '.cache/culvert'), 'libreswan');

/** pluto insists on its place, so the copy is laid over it, for this sandbox alone. */
export async function installLibreswan() {
  if (existsSync(join(LIBEXEC, 'pluto'))) return;
  requireSandbox();
  await run('mount', [
    '-n',
    '-t',
    'overlay',
    '-o',
    `lowerdir=${COPY}/usr/libexec:/usr/libexec`,
    'overlay',
    '/usr/libexec',
  ]);
}

/** Has the pluto of a gateway rekey its child SAs now. Version 5 has another word for it. */
export async function rekeyChildren(pid) {
  const socket = ['--ctlsocket', `/proc/${pid}/root/run/pluto/pluto.ctl`];
  const sas = await run('whack', [...socket, '--showstates']);
  for (const [, conn] of sas.matchAll(/: "([^"]+)".*eroute owner;/g)) {
    const ask = (word) => succeeds('whack', [...socket, '--name', conn, word, '--asynchronous']);
    if (!(await ask('--rekey-ipsec'))) await ask('--rekey-child');
  }
}
