// Takes about 15 s.
// Reasons that come from names. test/engine/reasons.js has those that come from the peer.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { run } from '../../dist/linux/run.js';
import { systemResolver } from '../../dist/runtime/resolver.js';
import { scratchDir } from '../support/api.js';
import { newWorld, prove } from '../support/tunnels.js';

test('a silent peer and a name that no longer resolves have reasons of their own, and both heal', async () => {
  const hosts = join(scratchDir(), 'hosts');
  writeFileSync(hosts, '203.0.113.99 gw.example\n');
  // The sandbox has mounts of its own.
  await run('mount', ['-n', '--bind', hosts, '/etc/hosts']);
  onTestFinished(async () => void (await run('umount', ['-n', '/etc/hosts'])));
  const world = await newWorld();
  const peer = await world.addPeer(2);
  await peer.configure(world.farSide(peer));
  const connection = await world.connect(peer, { connection: { peer_address: 'gw.example' } });
  expect(await world.down(connection, 'peer_unreachable')).toMatchObject({
    status_detail: expect.stringContaining('4500'),
  });
  writeFileSync(hosts, '');
  expect(await world.down(connection, 'peer_unresolvable')).toMatchObject({
    status_detail: expect.stringContaining('DNS'),
  });
  writeFileSync(hosts, `${peer.address} gw.example\n`);
  await world.active(connection);
  await prove(world, peer);
});

test('names whose server is silent hold up no other look-up', async () => {
  const settings = join(scratchDir(), 'resolv.conf');
  writeFileSync(settings, 'nameserver 127.0.0.1\n');
  await run('mount', ['-n', '--bind', settings, '/etc/resolv.conf']);
  onTestFinished(async () => void (await run('umount', ['-n', '/etc/resolv.conf'])));
  const server = createSocket('udp4').on('message', (query, { port, address }) => {
    if (!query.includes('good')) return;
    const question = query.subarray(12, query.indexOf(0, 12) + 5);
    const record = question.at(-3) === 1 ? 'c00c000100010000003c0004cb007102' : '';
    const counts = `81800001000${record ? 1 : 0}00000000`;
    server.send(
      Buffer.concat([query.subarray(0, 2), Buffer.from(counts, 'hex'), question, Buffer.from(record, 'hex')]),
      port,
      address,
    );
  });
  onTestFinished(() => void server.close());
  await once(server.bind(53, '127.0.0.1'), 'listening');
  const silent = Array.from({ length: 20 }, (_, index) => systemResolver(`silent-${index}.example`));
  expect(await systemResolver('good.example')).toEqual(['203.0.113.2']);
  expect((await Promise.all(silent)).flat()).toEqual([]);
});
