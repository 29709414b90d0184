// Takes about 65 s.
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../dist/client/api-client.js';
import { textOf } from '../../dist/lab/files.js';
import { createNet, flat } from '../../dist/lab/provisioning.js';
import { descendantsOf, isAlive } from '../../dist/linux/processes.js';
import { pathOf } from '../../dist/linux/programs.js';
import { run } from '../../dist/linux/run.js';
import { router } from '../../dist/model/network.js';
import { ikePolicy } from '../../dist/model/vpn.js';
import { scratchDir } from '../support/api.js';
import { imitateCharon } from '../support/charon-builds.js';
import { BIN, Box, culvert, namespaces, start, startCulvert } from '../support/culvert.js';
import { HAS_ESP } from '../support/peer.js';

async function newBox(options) {
  const box = await new Box(options).start();
  onTestFinished(() => box.destroy());
  return box;
}

/** With no capability left, as for an ordinary user. A user namespace may map root only for a process with setfcap. */
const unprivileged = (args) =>
  start('setpriv', ['--bounding-set=-all,+setfcap', '--inh-caps=-all', process.execPath, BIN, ...args]).done;

const surroundings = async () => [
  namespaces(),
  await run('ip', ['-br', 'link']),
  await run('nft', ['list', 'ruleset']),
  readdirSync('/run'),
];

describe('up', () => {
  test('writes a private clouds.yaml, answers /healthz, and takes the tokens of `token`', async () => {
    const box = await newBox();
    expect(statSync(join(box.dir, 'clouds.yaml')).mode & 0o777).toBe(0o600);
    expect((await fetch(`${box.url}/healthz`)).status).toBe(200);
    const { stdout, stderr } = await culvert([
      'token',
      '--state-dir',
      box.dir,
      '--project',
      'acme',
      '--role',
      'member',
    ]);
    expect([stdout, stderr]).toEqual([expect.stringMatching(/^\w+\n$/), '']);
    expect(await new Client(box.url, stdout.trim()).create(ikePolicy, {})).toMatchObject({ project_id: 'acme' });
  });

  test('keeps whatever it answered 201 through a SIGKILL', async () => {
    const box = await newBox();
    const created = [];
    const write = async () => {
      for (;;) created.push(await box.admin.create(ikePolicy, { name: `policy ${created.length}` }));
    };
    const writers = Promise.allSettled(Array.from({ length: 8 }, write));
    await expect.poll(() => created.length).toBeGreaterThan(100);
    await box.stop('SIGKILL');
    await writers;
    await box.start();
    expect(await box.admin.list(ikePolicy)).toEqual(expect.arrayContaining(created));
  });

  test('refuses a state directory or an address that is in use', async () => {
    const box = await newBox();
    expect(await culvert(['up', '--state-dir', box.dir, '--listen', '127.0.0.1:0'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('already running'),
    });
    expect(await culvert(['up', '--state-dir', scratchDir(), '--listen', new URL(box.url).host])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('--listen'),
    });
    expect((await fetch(`${box.url}/healthz`)).status).toBe(200);
  });

  test('shows a router on a missing bridge as ERROR, and plugs it once the bridge is there', async () => {
    const box = await newBox({ bridges: { late: 'br-late' } });
    expect(box.log).toContain('ip link add br-late');
    const network = await createNet(box.admin, { 'router:external': true, ...flat('late') }, ['198.51.100.0/24']);
    const { id } = await box.admin.create(router, { external_gateway_info: { network_id: network.id } });
    const status = async () => (await box.admin.show(router, id)).status;
    await expect.poll(status).toBe('ERROR');
    await run('ip', ['link', 'add', 'br-late', 'up', 'type', 'bridge']);
    onTestFinished(async () => void (await run('ip', ['link', 'delete', 'br-late'])));
    await expect.poll(status).toBe('ACTIVE');
    expect(await run('ip', ['-br', 'link', 'show', 'master', 'br-late'])).toMatch(/^tap/);
  });
});

describe.each(['up', 'doctor'])('%s says how to fix', (command) => {
  const args = () => [command, '--state-dir', scratchDir(), '--listen', '127.0.0.1:0'];
  const expectAdvice = ({ status, stdout, stderr }, advice) => {
    expect({ status, said: stdout + stderr }).toEqual({ status: 1, said: expect.stringMatching(advice) });
    expect(stderr).not.toMatch(/^\s+at /m);
  };

  test('a missing program', async () => {
    const hide = 'mount -t tmpfs tmpfs /usr/lib/ipsec && exec "$@"';
    expectAdvice(
      await start('unshare', ['--mount', 'sh', '-c', hide, 'sh', process.execPath, BIN, ...args()]).done,
      /charon.*apt-get install.*strongswan-charon/,
    );
  });

  test('a missing plugin', async () => {
    const dir = imitateCharon({ without: ['vici'] });
    expectAdvice(
      await culvert(args(), { env: { PATH: `${dir}:${process.env.PATH}` } }),
      /lacks the plugins .*vici.*apt-get install/,
    );
  });

  test('a missing privilege', async () => expectAdvice(await unprivileged(args()), /needs root.*sudo/));

  test('a misspelt option', async () => {
    const file = join(scratchDir(), 'culvert.conf');
    writeFileSync(file, '[DEFAULT]\nbind_prot = 1\n');
    expectAdvice(await culvert([...args(), '--config-file', file]), /culvert\.conf:2.*bind_port/);
  });
});

test('doctor passes a sound host, and changes nothing', async () => {
  const dir = scratchDir();
  expect(await culvert(['doctor', '--state-dir', dir])).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('ok    ESP runs in'),
  });
  expect(readdirSync(dir)).toEqual([]);
});

describe('lab', () => {
  test.each([[], ['--cluster']])(
    "gives its command a cloud with two live agents and four users, its own stdout and the lab's status %s",
    async (...flags) => {
      const script = `
      const get = async (user, path) => (await fetch(process.env.NEUTRON_URL + '/v2.0/' + path, { headers: { 'x-auth-token': process.env['TOKEN_' + user] } })).json();
      console.log(JSON.stringify([await get('ADMIN', 'agents'), ...await Promise.all(['MEMBER', 'READER', 'OTHER'].map((user) => get(user, 'networks')))]));
      process.exit(7);`;
      const { status, stdout, stderr } = await unprivileged([
        'lab',
        ...flags,
        '--',
        'node',
        '--input-type=module',
        '-e',
        script,
      ]);
      const agents = ['vpn-host-1', 'vpn-host-2'].map((host) => ({ host, alive: true }));
      expect(JSON.parse(stdout)).toMatchObject([{ agents }, { networks: [] }, { networks: [] }, { networks: [] }]);
      expect([status, stderr]).toEqual([7, expect.stringContaining('ready')]);
    },
  );

  test('says so when its command does not exist', async () => {
    expect(await culvert(['lab', '--', 'no-such-program'])).toMatchObject({
      status: 127,
      stderr: expect.stringContaining('no-such-program'),
    });
  });
});

describe('demo', () => {
  test.each(['l3', 'ovn'])(
    'runs on %s without privileges, shows each step with its time, and leaves nothing',
    async (provider) => {
      const before = await surroundings();
      const { status, stdout, stderr } = await unprivileged(['demo', '--provider', provider]);
      expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
      expect(stdout).toMatch(
        /two sites.*ACTIVE.*5 of 5 replies.*no clear text.*DOWN, peer_unreachable.*ACTIVE again.*Clean up/s,
      );
      expect(stdout.match(/^ *\d+ ms {2}/gm)).toHaveLength(9);
      expect(await surroundings()).toEqual(before);
    },
  );

  test.each(['l3', 'ovn'])('with --bgp on %s shows the routes, and the gap that a cut has cost', async (provider) => {
    const before = await surroundings();
    const { status, stdout, stderr } = await culvert(['demo', '--bgp', '--provider', provider]);
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    expect(stdout).toMatch(
      /learned 10.2.0.0.24 and east 10.1.0.0.24.*no clear text.*DOWN.*a gap of [1-9]\d* ms.*ACTIVE again.*Clean up/s,
    );
    expect(await surroundings()).toEqual(before);
  });

  test('with --bgp and without privileges, runs if the kernel allows it and else asks for sudo', async () => {
    const rule = 'table inet t { chain c { udp sport set 500; }; }';
    const allowed = HAS_ESP || (await start('unshare', ['-Urn', 'nft', rule]).done).status === 0;
    expect(await unprivileged(['demo', '--bgp'])).toMatchObject(
      allowed
        ? { status: 0 }
        : { status: 1, stdout: '', stderr: expect.stringMatching(/rewrite ports.*with sudo\.\n$/) },
    );
  });

  test.each([
    ['Ctrl-C', (pid) => process.kill(-pid, 'SIGINT'), { status: 130 }],
    ['SIGTERM', (pid) => process.kill(pid, 'SIGTERM'), { status: 143 }],
    ['SIGKILL', (pid) => process.kill(pid, 'SIGKILL'), { signal: 'SIGKILL' }],
  ])('is invisible while it runs, and gone after %s', async (_, interrupt, outcome) => {
    const before = await surroundings();
    const { child, says, done } = startCulvert(['demo', '--keep'], { detached: true });
    await says(/Press Ctrl-C/);
    expect(await surroundings()).toEqual(before);
    const pids = descendantsOf(child.pid);
    expect(pids.filter((pid) => textOf(`/proc/${pid}/cmdline`).startsWith(pathOf('charon')))).toHaveLength(2);

    interrupt(child.pid);
    expect(await done).toMatchObject(outcome);
    await expect.poll(() => pids.map(isAlive)).toEqual(pids.map(() => false));
  });
});
