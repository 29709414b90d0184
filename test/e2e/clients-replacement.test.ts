// Heat replaces a connection by making the new one, waiting until it is ACTIVE, and only then deleting the old.
// Takes about 10 s.
import { expect, test } from 'vitest';
import { siteConnection } from '../../dist/model/vpn.js';
import { newWorld, prove, spisOf } from '../support/tunnels.js';

test.each([1, 2])('with IKEv%i, a copy of a connection shares its SA, and outlives it', async (version) => {
  const ike = { ike_version: `v${version}` };
  const world = await newWorld();
  const peer = await world.addPeer(2);
  const old = await world.tunnelTo(peer, { ike }, { version });
  const spis = spisOf(await peer.children());

  const copy = await world.active(await world.connect(peer, { ike, connection: { mtu: 1400 } }));
  await world.active(old);
  expect(spisOf(await peer.children())).toEqual(spis);
  await prove(world, peer);

  await world.api.remove(siteConnection, old.id);
  await expect
    .poll(async () => (await world.children()).map(({ name }) => name))
    .toEqual([expect.stringContaining(copy.id)]);
  await world.active(copy);
  await prove(world, peer);
});
