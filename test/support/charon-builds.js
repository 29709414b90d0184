/*
 * Other builds of strongSwan, imitated around the installed daemon. Each is a script named `charon` that changes its own
 * mounts and then becomes the real one. Culvert always starts the daemon in a mount namespace of its own.
 */
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

const INSTALLED = '/usr/lib/ipsec';

/**
 * Gives a folder with such a `charon`, until the test ends.
 * `pidFolder` is the build's `--with-piddir`, which also holds its vici socket unless that is set. Debian's is /var/run.
 * `without` are the plugins that are not installed. With `socketDenied` it cannot make its vici socket.
 */
export function imitateCharon({ pidFolder, without = [], socketDenied = false }) {
  const folder = mkdtempSync(join(tmpdir(), 'culvert-charon-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const filter = (path) => !without.some((name) => path.endsWith(`/libstrongswan-${name}.so`));
  cpSync(INSTALLED, join(folder, 'real'), { recursive: true, verbatimSymlinks: true, filter });
  const lines = [
    '#!/bin/sh -e',
    `mount -n --bind ${folder}/real ${INSTALLED}`,
    ...(pidFolder ? ['mount -n -t tmpfs tmpfs /var', `ln -s ${pidFolder} /var/run`] : []),
    ...(socketDenied ? ['mkdir /run/charon.vici'] : []),
    `exec ${INSTALLED}/charon "$@"`,
  ];
  writeFileSync(join(folder, 'charon'), `${lines.join('\n')}\n`, { mode: 0o755 });
  return folder;
}
