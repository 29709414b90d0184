// Whatever the API accepts as a key, an identity or a name reaches the daemon as that value, and as nothing else.
import fc from 'fast-check';
import { expect } from 'vitest';
import { connectionTexts } from '../support/texts.js';
import { test } from './cases.js';
import { until } from './rig.js';

export function textTests(rig) {
  const count = rig.brief ? 6 : 40;

  test(`${count} seeded sets of awkward keys, identities and names each authenticate, byte for byte`, async () => {
    const peer = await rig.peer();
    const connection = await rig.connect(peer);
    // A setting that got in would show as another algorithm, mode or subnet, or as a tunnel that does not come up.
    let usual;
    for (const { psk, name, local, far } of fc.sample(connectionTexts, { seed: 5, numRuns: count })) {
      const before = (await peer.negotiated()).flatMap(({ spis }) => spis);
      await peer.configure(rig.farSide(peer, { psk }, { id: far.swanctl, remoteId: local.swanctl }));
      await rig.world.update(connection, { psk, name, description: name, local_id: local.text, peer_id: far.text });
      const [{ spis, ids, ...settings }] = await until(
        `a tunnel with ${JSON.stringify({ psk, local, far })}`,
        () => peer.negotiated(),
        (sas) => sas.length === 1 && !before.includes(sas[0].spis[0]),
      );
      usual ??= settings;
      expect(settings).toEqual(usual);
      // Names are compared without regard to case, so the far end is also asked what it was sent.
      if (local.printed) expect(ids[1]).toBe(local.printed);
      await rig.active(connection);
    }
  });
}
