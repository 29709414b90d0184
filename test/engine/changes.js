// A status with `observed_generation` equal to `generation` describes the newest settings, and never the ones before.
import { expect } from 'vitest';
import { siteConnection } from '../../dist/model/vpn.js';
import { PSK } from '../support/world.js';
import { test } from './cases.js';
import { until } from './rig.js';

const AUTH = 'authentication_failed';

/** Sets the key. Gives every state that is shown for it, as a reason or ACTIVE, until `isLast` takes one. */
async function statesWithKey(rig, { id }, psk, isLast) {
  const { generation } = await rig.api.update(siteConnection, id, { psk });
  const states = [];
  const look = async () => {
    const { status, status_reason, observed_generation } = await rig.api.show(siteConnection, id);
    if (observed_generation === generation) states.push(status_reason ?? status);
    return states.at(-1);
  };
  await until('the state of the new key', look, (state) => state && isLast(state));
  return states;
}

export function changeTests(rig) {
  test.each(['v2', 'v1'])(
    'Generation: with IKE%s, a wrong key is never ACTIVE, and the right key never fails authentication',
    async (ike_version) => {
      const connection = await rig.tunnel(await rig.peer(), { ike: { ike_version } });
      expect(await statesWithKey(rig, connection, 'wrong', (state) => state === AUTH)).not.toContain('ACTIVE');
      expect(await statesWithKey(rig, connection, PSK, (state) => state === 'ACTIVE')).not.toContain(AUTH);
    },
  );

  test("Generation: a peer's main mode that began under the wrong key does not count against the right one", async () => {
    const peer = await rig.peer();
    const settings = { ike: { ike_version: 'v1' }, connection: { initiator: 'response-only' } };
    await peer.configure(rig.farSide(peer, settings));
    const connection = await rig.listen(peer, { ...settings, psk: 'wrong' });
    await peer.initiate();
    await rig.down(connection, AUTH);
    expect(await statesWithKey(rig, connection, PSK, () => true)).toEqual(['waiting_for_peer']);

    const logged = peer.log.length;
    await until('the peer to repeat its old message', () =>
      /retransmit.*\n.*sending packet/.test(peer.log.slice(logged)),
    );
    // Each of these makes the agent observe its daemon. The second has the status that the first has caused.
    await rig.world.diagnose(connection);
    expect(await rig.world.diagnose(connection)).toMatchObject({ status_reason: 'waiting_for_peer' });
    await peer.hangUp();
    await peer.initiate();
    await rig.active(connection);
  });
}
