// What Culvert leaves behind, and where a key must never be.
// Takes about 10 s.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { textOf } from '../../dist/lab/files.js';
import { createNet, createSite, deleteEverything } from '../../dist/lab/provisioning.js';
import { isAlive } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { router } from '../../dist/model/network.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { namespaces } from '../support/culvert.js';
import { newWorld } from '../support/tunnels.js';

const filesIn = (dir) => readdirSync(dir, { recursive: true }).map((name) => join(dir, name));

async function networkOf(namespace) {
  const commands = [
    ['-br', '-4', 'address'],
    ['-br', 'tuntap'],
    ['rule'],
    ['-6', 'rule'],
    ['-4', 'route', 'show', 'table', 'all'],
    ['xfrm', 'state'],
    ['xfrm', 'policy'],
  ];
  const outputs = await Promise.all(commands.map((args) => run('ip', args, { namespace })));
  // The kernel takes up to a second to note that a link has come up.
  return [
    ...outputs.map((text) => text.replace(/ linkdown| +(UP|DOWN|LOWERLAYERDOWN|UNKNOWN) +/g, '')),
    await run('nft', ['list', 'ruleset'], { namespace }),
  ];
}

test.each(['running', 'killed while the agent was away'])(
  'deleting everything leaves nothing, with the daemon %s',
  async (daemonIs) => {
    const world = await newWorld();
    const { api, box } = world;
    const peer = await world.addPeer(2);

    const plainRouter = await networkOf(world.namespace);
    const connection = await world.tunnelTo(peer);
    await createSite(api, 'private', world.wan.id, (await createNet(api, {}, ['10.7.0.0/24'])).subnetIds);
    await expect.poll(namespaces).toContain('culvert-bridges');
    const daemons = [box.daemonPid(world.site.routerId)];
    expect(await networkOf(world.namespace)).not.toEqual(plainRouter);

    if (daemonIs !== 'running') {
      await box.stop('SIGKILL');
      process.kill(daemons[0], 'SIGKILL');
      await box.start();
      await box.says(/Started the IKE daemon/);
      daemons.push(box.daemonPid(world.site.routerId));
      await expect.poll(async () => (await world.children()).length).toBe(1);
    }

    await api.remove(siteConnection, connection.id);
    await expect.poll(() => networkOf(world.namespace)).toEqual(plainRouter);
    await expect.poll(() => peer.children()).toEqual([]);
    for (const pid of daemons) await expect.poll(() => isAlive(pid)).toBe(false);
    await expect.poll(() => filesIn(join(box.dir, 'routers', world.site.routerId))).toEqual([]);

    await deleteEverything(api);
    await expect.poll(() => box.routerIds()).toEqual([]);
    expect(namespaces()).toEqual(['host-2', 'host-a', 'host-b', 'internet', 'peer-2']);
    expect(await run('ip', ['-br', 'link'])).not.toMatch(/^(tap|brq)/m);
    expect((await api.request('GET', 'ports')).ports).toEqual([]);
    expect(
      readdirSync(box.dir)
        .filter((name) => !name.startsWith('culvert.db'))
        .sort(),
    ).toEqual(['agent.key', 'cloud.id', 'clouds.yaml', 'lock', 'psk.key', 'routers']);
  },
);

test('a router that was deleted just before a crash is cleaned up at the next start', async () => {
  const world = await newWorld();
  const { id } = await world.api.create(router, { external_gateway_info: { network_id: world.wan.id } });
  await expect.poll(namespaces).toContain(`qrouter-${id}`);
  await world.api.remove(router, id);
  await world.box.stop('SIGKILL');
  await world.box.start();
  await expect.poll(() => world.box.routerIds()).toEqual([world.site.routerId]);
  expect(namespaces()).not.toContain(`qrouter-${id}`);
});

test('a key is in no log, command line, environment, error or file', async () => {
  const marker = 'MARKER-7c1e9b-key';
  const spellings = [marker, Buffer.from(marker).toString('hex'), Buffer.from(marker).toString('base64').slice(0, -4)];
  const world = await newWorld();
  const { box } = world;
  const peer = await world.addPeer(2);
  const connection = await world.tunnelTo(peer, { psk: marker }, { psk: marker });
  expect(connection.psk).toBe(marker);
  await world.update(connection, { psk: `${marker}-wrong` });
  await world.down(connection, 'authentication_failed');

  const errors = [];
  const bodies = [{ psk: marker.repeat(20) }, { psk: [marker] }, { psk: { [marker]: 1 } }, { psk: marker, mtu: 1 }].map(
    (each) => JSON.stringify({ ipsec_site_connection: each }),
  );
  for (const body of [...bodies, `{"ipsec_site_connection": {"psk": ${marker}}}`]) {
    const headers = { 'x-auth-token': box.adminToken, 'content-type': 'application/json' };
    const response = await fetch(`${box.url}/v2.0/vpn/ipsec-site-connections/${connection.id}`, {
      method: 'PUT',
      headers,
      body,
    });
    expect(response.status).toBe(400);
    errors.push(await response.text());
  }

  const statOf = (path) => statSync(path, { throwIfNoEntry: false });
  const files = filesIn(box.dir).filter((path) => statOf(path)?.isFile());
  expect(files).toEqual(
    expect.arrayContaining([join(box.dir, 'culvert.db'), box.daemonFile(world.site.routerId, 'log')]),
  );
  const processFiles = [box.pid, box.daemonPid(world.site.routerId)].flatMap((pid) => [
    `/proc/${pid}/cmdline`,
    `/proc/${pid}/environ`,
  ]);
  const places = {
    log: box.log,
    errors: errors.join(),
    reader: JSON.stringify(await (await box.client('admin', 'reader')).show(siteConnection, connection.id)),
    ...Object.fromEntries([...files, ...processFiles].map((path) => [path, textOf(path, 'latin1')])),
  };
  expect(processFiles.filter((path) => !places[path])).toEqual([]);
  expect(Object.keys(places).filter((place) => spellings.some((spelling) => places[place].includes(spelling)))).toEqual(
    [],
  );
  expect([box.dir, ...files].filter((path) => statOf(path)?.mode & 0o077)).toEqual([]);
});
