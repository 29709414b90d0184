// Takes about 20 s.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Detached } from '../../dist/linux/detached.js';
import { deleteNamespace, ensureNamespace } from '../../dist/linux/namespaces.js';
import { scratchDir } from '../support/api.js';
import { BIN, Box, start } from '../support/culvert.js';

test.each([
  ['check', 'packaging/alerts.yml'],
  ['test', 'test/support/alerts.test.yml'],
])('promtool %s rules %s succeeds', async (verb, file) => {
  const { status, stdout, stderr } = await start('promtool', [verb, 'rules', file]).done;
  expect(status, stdout + stderr).toBe(0);
});

test.each(readdirSync('packaging/systemd'))('systemd finds nothing wrong with %s', async (unit) => {
  const copy = join(scratchDir(), unit);
  // The program is not installed here.
  const text = readFileSync(`packaging/systemd/${unit}`, 'utf8');
  writeFileSync(copy, text.replace('ExecStart=culvert', `ExecStart=${resolve('bin/culvert.js')}`));
  expect(await start('systemd-analyze', ['verify', copy]).done).toMatchObject({ status: 0, stderr: '' });
});

async function output(file, args, options) {
  const { status, stdout, stderr } = await start(file, args, options).done;
  expect(status, stdout + stderr).toBe(0);
  return stdout;
}

const PRINT_DATAGRAMS = `import socket, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind(sys.argv[1])
print('bound', flush=True)
while True: print(listener.recv(4096).decode(), flush=True)`;

test('as a service it says when it is ready, gives the journal priorities, and is stopped by no stray signal', async () => {
  const dir = scratchDir();
  const [socket, file] = [join(dir, 'notify'), join(dir, 'culvert.conf')];
  const systemd = start('python3', ['-c', PRINT_DATAGRAMS, socket]);
  onTestFinished(() => void systemd.child.kill());
  await systemd.says(/bound/);
  writeFileSync(file, '[identity]\npassword_hash_rounds = 4\n');
  const inJournal = 'JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec "$@"';
  const up = [process.execPath, BIN, 'up', '--state-dir', dir, '--config-file', file, '--listen', '127.0.0.1:19696'];
  const service = start('sh', ['-c', inJournal, 'sh', ...up], { env: { ...process.env, NOTIFY_SOCKET: socket } });
  onTestFinished(() => void service.child.kill('SIGKILL'));

  await systemd.says(/READY=1/);
  expect((await fetch('http://127.0.0.1:19696/')).status).toBe(200);

  for (const name of ['SIGUSR1', 'SIGUSR2']) {
    service.child.kill(name);
    await service.says(new RegExp(`^<6>{"level":"info".*Ignored ${name}`, 'm'));
  }
  writeFileSync(file, '[DEFAULT]\ndebug = perhaps\n');
  service.child.kill('SIGHUP');
  await service.says(/^<3>{"level":"error".*Kept the running configuration.*invalid debug/m);
  writeFileSync(file, '[DEFAULT]\ndebug = true\n');
  service.child.kill('SIGHUP');
  await service.says(/debug is true/);

  service.child.kill('SIGTERM');
  expect(await service.done).toMatchObject({ status: 0, stderr: expect.not.stringContaining('Debugger') });
});

test("a daemon's output is open under its name in /run, which is all that AppArmor lets charon inherit", async () => {
  await ensureNamespace('confined');
  onTestFinished(() => deleteNamespace('confined'));
  const daemon = new Detached('sh', join(scratchDir(), 'daemon'), 'confined');
  await daemon.configure('readlink /proc/$$/fd/1 /proc/$$/fd/2\n');
  await daemon.launch(['/run/sh.conf'], { PATH: process.env.PATH });
  await expect.poll(() => readFileSync(daemon.file('out'), 'utf8')).toBe('/run/sh.out\n/run/sh.out\n');
});

test("a server's user can list its state directory's routers beside an agent, whose /run/culvert is closed to it", async () => {
  const script = `mount -t tmpfs tmpfs /run; mkdir -m 0 /run/culvert
    exec setpriv --bounding-set=-dac_override,-dac_read_search "$@"`;
  const list = `import('${resolve('dist/cli/wiring/state-dir.js')}')
    .then(async ({ routersIn }) => console.log(await routersIn('${scratchDir()}')))`;
  expect(await output('unshare', ['--mount', 'sh', '-ec', script, 'sh', process.execPath, '-e', list])).toBe('[]\n');
});

describe('the Debian package', () => {
  const root = mkdtempSync(join(tmpdir(), 'culvert-deb-'));
  const read = (path) => readFileSync(join(root, path), 'utf8');

  beforeAll(() => {
    const env = { ...process.env, DPKG_DEB_COMPRESSOR_TYPE: 'none' };
    const file = execFileSync('scripts/build-deb', ['--no-build', root], {
      env,
      encoding: 'utf8',
      stdio: 'pipe',
    }).trim();
    execFileSync('dpkg-deb', ['--raw-extract', file, join(root, 'files')]);
    return () => rmSync(root, { recursive: true });
  });

  test('holds all that the program needs, away from the checkout', async () => {
    const box = new Box();
    onTestFinished(() => box.destroy());
    box.bin = join(root, 'files/usr/bin/culvert');
    await box.start();
    expect((await fetch(`${box.url}/console`)).status).toBe(200);
    expect(statSync(box.bin).mode & 0o777).toBe(0o755);
  });

  test('depends on the Node.js that its SQLite binding was compiled for', () => {
    const major = Number.parseInt(process.versions.node, 10);
    const least = major === 20 ? '20.19' : major;
    expect(read('files/DEBIAN/control')).toContain(`nodejs (>= ${least}), nodejs (<< ${major + 1}~)`);
    expect(read('files/DEBIAN/control')).toContain('libstdc++6');
    expect(read('files/usr/bin/culvert')).toMatch(/^#!\/usr\/bin\/node\n/);
  });

  test('has the sample as a conffile, and restarts only units that are running', () => {
    expect(read('files/DEBIAN/conffiles')).toBe('/etc/culvert/culvert.conf\n');
    expect(read('files/etc/culvert/culvert.conf')).toBe(readFileSync('packaging/culvert.conf', 'utf8'));
    const units = readdirSync('packaging/systemd').sort();
    const calls = read('files/DEBIAN/postinst').match(/deb-systemd-invoke .*service'/g);
    expect(calls).toEqual([`deb-systemd-invoke try-restart ${units.map((unit) => `'${unit}'`).join(' ')}`]);
    for (const unit of units) expect(read('files/DEBIAN/prerm')).toMatch(new RegExp(`invoke stop .*${unit}`));
  });

  test.each([
    ['masks', 'disabled', 'inactive', ''],
    ['masks', 'not-found', 'inactive', ''],
    ['leaves', 'enabled', 'inactive', ''],
    ['leaves', 'disabled', 'active', ''],
    ['leaves', 'disabled', 'inactive', '0.0.1'],
  ])("%s strongSwan's service if it is %s and %s, coming from version '%s'", async (verb, state, activity, old) => {
    const bin = scratchDir();
    const systemctl = `case "$*" in
      is-enabled*) echo ${state} ;;
      *is-active*) [ ${activity} = active ] ;;
      *mask*) echo "systemctl $*" ;;
    esac`;
    const others = ['dpkg-statoverride', 'systemd-sysusers', 'deb-systemd-helper', 'deb-systemd-invoke'];
    for (const [name, text] of [['systemctl', systemctl], ...others.map((name) => [name, ''])])
      writeFileSync(join(bin, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
    const said = await output(join(root, 'files/DEBIAN/postinst'), ['configure', old], { env: { PATH: bin } });
    expect(said.includes('systemctl --quiet mask strongswan-starter.service')).toBe(verb === 'masks');
  });

  test('keeps keys when it is purged, and says so', async () => {
    const machine = scratchDir();
    for (const dir of ['culvert', 'dpkg']) mkdirSync(join(machine, 'var/lib', dir), { recursive: true });
    writeFileSync(join(machine, 'var/lib/culvert/psk.key'), 'key');
    const env = { ...process.env, DPKG_ROOT: machine, DPKG_MAINTSCRIPT_PACKAGE: 'culvert' };
    expect(await output(join(root, 'files/DEBIAN/postrm'), ['purge'], { env })).toContain('kept /var/lib/culvert.');
    expect(readFileSync(join(machine, 'var/lib/culvert/psk.key'), 'utf8')).toBe('key');
  });

  test('completes in bash every command of the help, their flags and their choices', async () => {
    const script = `source "$0"; COMP_WORDS=(culvert "$@"); COMP_CWORD=$#
      _culvert culvert "\${COMP_WORDS[-1]}" "\${COMP_WORDS[-2]}"; echo "\${COMPREPLY[@]}"`;
    const file = join(root, 'files/usr/share/bash-completion/completions/culvert');
    const complete = async (...words) => (await output('bash', ['-c', script, file, ...words])).trim().split(' ');
    const listed = (await output(process.execPath, [BIN, '--help'])).match(/(?<=^ {2})[a-z][a-z-]+/gm);
    expect([...(await complete('')), 'help']).toEqual(listed);
    expect(await complete('restart')).toEqual(['restart-daemons']);
    expect(await complete('up', '--config')).toEqual(['--config-file', '--config-dir']);
    expect(await complete('up', '--provider', '')).toEqual(['l3', 'ovn']);
    expect(await complete('up', '--provider', '=', 'o')).toEqual(['ovn']);
  });
});
