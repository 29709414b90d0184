// Takes about 15 s.
// The far end's files, unedited in a real daemon. The engine suite has those for connections with one proposal.
import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { siteConnection } from '../../dist/model/vpn.js';
import { scratchDir } from '../support/api.js';
import { start } from '../support/culvert.js';
import { COPY, LIBEXEC } from '../support/libreswan.js';
import { reaches } from '../support/tunnels.js';
import { swanctlOfVyos } from '../support/vyos.js';
import { World } from '../support/world.js';

let world: World;
let number = 1;

beforeAll(async () => {
  world = await World.create('[culvert]\nesp = userspace\n');
});
afterEach(async ({ task }) => {
  if (task.result.state === 'fail') console.error(world.peers.at(-1)?.log.slice(-3000));
  await world.peers.at(-1)?.stop('SIGKILL');
  for (const { id } of await world.api.list(siteConnection)) await world.api.remove(siteConnection, id);
});
afterAll(() => world.destroy());

const FORMATS = ['strongswan', 'vyos'];
const LISTS = {
  ike: {
    ...{ encryption_algorithm: 'aes-256-gcm-16', auth_algorithm: 'sha384', pfs: 'group20' },
    ...{ extra_encryption_algorithms: 'aes-128', extra_auth_algorithms: 'sha256', extra_pfs: 'group14' },
  },
  ipsec: { encryption_algorithm: 'aes-128-gcm-16', extra_encryption_algorithms: 'aes-256', pfs: 'none' },
};

/** Makes a connection that only responds, and gives a new peer its files once the gateway listens. */
async function connectWithFiles(format, desiredFor, beforeLoading = async (_connection, _peer) => {}) {
  const peer = await world.addPeer(++number);
  const desired = desiredFor(peer);
  const connection = await world.connect(peer, {
    ...desired,
    connection: { initiator: 'response-only', ...desired.connection },
  });
  const [file, script] = await world.peerFiles(connection, format);
  await beforeLoading(connection, peer);
  await expect
    .poll(async () => {
      const { generation, observed_generation } = await world.diagnose(connection);
      return generation - observed_generation;
    })
    .toBe(0);
  await peer.load([{ content: format === 'vyos' ? swanctlOfVyos(file.content) : file.content }]);
  return { peer, connection, script };
}

/** As cron would on the peer, where the daemon's socket is in /run. */
async function runOn(peer, { content }) {
  const dir = dirname(peer.logFile);
  writeFileSync(join(dir, 'retry.sh'), content);
  const env = { PATH: '/usr/bin:/bin', STRONGSWAN_CONF: join(process.cwd(), 'test/support/swanctl-settings.conf') };
  const args = ['-m', 'sh', '-c', 'mount --bind "$0" /run && sh /run/retry.sh', dir];
  expect(await start('unshare', args, { env }).done).toMatchObject({ status: 0, stdout: '', stderr: '' });
}

test.each(FORMATS)('%s: lists of algorithms, no PFS, any address and a second key', async (format) => {
  const connection = { peer_address: '%any', peer_id: 'kiosk.example.org', next_psk: 'the "next" key' };
  const { peer, ...made } = await connectWithFiles(format, () => ({ ...LISTS, connection }));
  // A gateway that holds the other key refuses the first call.
  await expect.poll(() => runOn(peer, made.script).then(() => peer.children()), { interval: 300 }).toHaveLength(1);
  await world.active(made.connection);
  await reaches('host-a', peer.host).toBe(1);
  expect((await world.diagnose(made.connection)).key_in_use).toBe('next_psk');
  const [first] = await peer.children();
  await peer.rekey(first.name);
  await expect.poll(async () => (await peer.children()).some(({ uniqueid }) => uniqueid !== first.uniqueid)).toBe(true);
  for (const sa of await peer.negotiated())
    expect(sa).toMatchObject({ ike: 'AES_GCM_16_256-PRF_HMAC_SHA2_384-ECP_384', child: 'AES_GCM_16_128--' });
});

test.each(FORMATS)('%s: 300 peer CIDRs are all carried, by several child SAs', async (format) => {
  const others = Array.from({ length: 299 }, (_, index) => `172.${16 + (index >> 8)}.${index & 255}.0/24`).reverse();
  // With ESP in user space, the daemon needs an address of its own in each selector.
  const addAddresses = async (_, peer) => {
    const batch = join(scratchDir(), 'addresses');
    writeFileSync(batch, others.map((cidr) => `address add ${cidr.replace('0/24', '1/32')} dev lo\n`).join(''));
    expect(await start('ip', ['-n', peer.namespace, '-batch', batch]).done).toMatchObject({ status: 0 });
    // A running daemon can miss some of so many new addresses. One that starts reads them all.
    await peer.stop('SIGKILL');
    await peer.start();
  };
  const { peer, connection } = await connectWithFiles(
    format,
    ({ cidr }) => ({ peerCidrs: [...others, cidr] }),
    addAddresses,
  );
  await world.active(connection);
  const carried = async () => (await peer.children()).flatMap((child) => child['local-ts'].split(' '));
  await expect.poll(async () => (await carried()).sort()).toEqual([...others, peer.cidr].sort());
  await reaches('host-a', peer.host).toBe(1);
});

test.each([
  ['strongswan', 'a key', 'v2', /AUTHENTICATION_FAILED/],
  ['strongswan', 'subnets', 'v1', /INVALID_ID_INFORMATION/],
  ['vyos', 'subnets', 'v2', /TS_UNACCEPTABLE/],
])('%s: a peer that was refused for %s in IKE%s calls again', async (format, what, ike_version, refusal) => {
  const elsewhere = { endpoint_group: { type: 'cidr', endpoints: ['10.99.0.0/24'] } };
  const { endpoint_group } = await world.api.request('POST', 'vpn/endpoint-groups', elsewhere);
  const [field, wrong] = what === 'a key' ? ['psk', 'changed here first'] : ['peer_ep_group_id', endpoint_group.id];
  const { peer, connection, script } = await connectWithFiles(
    format,
    () => ({ ike: { ike_version } }),
    (made) => world.update(made, { [field]: wrong }),
  );
  await expect.poll(() => peer.log).toMatch(refusal);
  const { generation } = await world.update(connection, { [field]: connection[field] });
  await world.api.connectionBecomes(connection.id, { observed_generation: generation });
  expect(await peer.children()).toEqual([]);
  await runOn(peer, script);
  await world.active(connection);
  await reaches('host-a', peer.host).toBe(1);
  const starts = () => peer.log.match(/vici initiate/g).length;
  expect(starts()).toBe(1);
  await runOn(peer, script);
  expect(starts()).toBe(1);
});

test('the daemon of VyOS takes the commands for transport mode', async () => {
  const { peer } = await connectWithFiles('vyos', ({ address }) => ({
    ipsec: { encapsulation_mode: 'transport' },
    peerCidrs: [`${address}/32`],
  }));
  expect(await peer.command('--list-conns')).toMatch(
    new RegExp(`TRANSPORT.*\n +local: +${peer.address}/32\n +remote: ${world.gateway}/32`),
  );
});

test("a peer that reaches everything through the gateway keeps its own subnet's traffic", async () => {
  const { peer } = await connectWithFiles('strongswan', () => ({ connection: { extra_local_cidrs: '0.0.0.0/0' } }));
  const loaded = await peer.command('--list-conns');
  expect(loaded).toMatch(new RegExp(`TUNNEL.*\n +local: +${peer.cidr}\n +remote: 0.0.0.0/0`));
  expect(loaded).toMatch(new RegExp(`PASS.*\n +local: +${peer.cidr}\n +remote: ${peer.cidr}`));
});

const ADDCONN = [LIBEXEC, join(COPY, LIBEXEC)].map((dir) => join(dir, 'addconn')).find(existsSync);

// Its daemon needs a kernel with ESP, so this asks only its parsers.
test.skipIf(!ADDCONN)('Libreswan reads a file with every field', async () => {
  const connection = await world.connect(
    { address: '%any', cidr: '10.1.0.0/24' },
    {
      ...LISTS,
      connection: {
        ...{ initiator: 'response-only', peer_id: 'kiosk.example.org', next_psk: 'next', priority: 5 },
        ...{
          extra_local_cidrs: '0.0.0.0/0',
          local_nat: '10.1.0.0/24=172.16.1.0/24',
          peer_nat: '10.1.0.0/24=172.16.2.0/24',
        },
      },
    },
  );
  const [{ content }] = await world.peerFiles(connection, 'libreswan');
  const file = join(scratchDir(), 'ipsec.conf');
  writeFileSync(file, content);
  expect(await start(ADDCONN, ['--config', file, '--checkconfig']).done).toMatchObject({ status: 0, stderr: '' });
  for (const key of ['ike', 'esp']) {
    const [setting] = new RegExp(`${key}=\\S+`).exec(content);
    const { status, stdout } = await start(join(dirname(ADDCONN), 'algparse'), ['-v2', setting]).done;
    expect([status, stdout.match(/^\t\S/gm).length], stdout).toEqual([0, 2]);
  }
});
