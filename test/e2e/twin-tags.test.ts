// Takes about 5 s.
// What one of two gateways learns of the other's connections when their ids have the same hash, with real BIRDs.
import { expect, onTestFinished, test } from 'vitest';
import { TABLES } from '../../dist/agent/ike/routing-plan.js';
import { birdConfig } from '../../dist/agent/routing/bird/config.js';
import { planTwin } from '../../dist/agent/routing/twin/plan.js';
import { Topology } from '../../dist/lab/topology.js';
import { run } from '../../dist/linux/run.js';
import { rangeOf } from '../../dist/model/addresses.js';
import { FarBird } from '../support/far-bird.js';
import { tunnel } from '../support/tunnel.js';

const ADDRESSES = ['169.254.0.2', '169.254.0.3'];
const EVERYTHING = [rangeOf('0.0.0.0/0')];
const PREFIX = '10.2.0.0/24';

/** They lead from different LANs to one prefix, so neither can carry the other's traffic. */
const TUNNELS = [1, 2, 3].map(
  (n) => tunnel(`00000001-0000-4000-8000-00000000000${n}`, { local_cidrs: [`10.1.${n}.0/24`] }).connection,
);

function planOf(index, tunnels, up, theirs) {
  const link = { mac_address: '', addresses: [{ own: ADDRESSES[index], other: ADDRESSES[1 - index] }] };
  const twin = { connections: theirs.map(({ id, traffic }) => ({ id, ...traffic })), routes_shared: true };
  const activeSas = up.map(({ id }) => ({ connectionId: id, local: EVERYTHING, peer: EVERYTHING }));
  return planTwin({ routing: { twin: link }, twin, tunnels }, activeSas, new Set());
}

test("a connection that is down gets no route from another of the twin's, whatever their ids", async () => {
  const topology = new Topology();
  const birds = ADDRESSES.map((_, index) => new FarBird(`gateway-${index}`));
  onTestFinished(async () => {
    for (const bird of birds) await bird.destroy();
    await topology.remove();
  });
  await topology.addBridges(['br-transit']);
  for (const [index, address] of ADDRESSES.entries())
    await topology.addHost(`gateway-${index}`, [{ bridge: 'br-transit', addresses: [`${address}/29`] }]);
  const configOf = (plan) => birdConfig(TUNNELS[0].id, [], plan);
  const listening = planOf(0, [], [], TUNNELS);
  await birds[0].configure(configOf(listening));

  /** For each connection, whether the table that its packets are looked up in has a route. */
  const routed = async () => {
    const routes = await run('ip', ['route', 'show', 'table', 'all', PREFIX], { namespace: 'gateway-0' });
    return listening.paths.map(({ egress }) => routes.includes(` table ${TABLES.twin + egress.tag} `));
  };
  for (const up of [[1], [0, 2], []]) {
    const carrying = up.map((index) => TUNNELS[index]);
    await birds[1].configure(configOf(planOf(1, TUNNELS, carrying, [])));
    await expect.poll(routed, { timeout: 60_000 }).toEqual(TUNNELS.map((_, index) => up.includes(index)));
  }

  // An older twin announces only the hash, which then stands for all three.
  const older = configOf(planOf(1, TUNNELS, [TUNNELS[1]], [])).replace(/bgp_large_community\.add\(.*?\)\);/g, '');
  await birds[1].configure(older);
  await expect.poll(routed, { timeout: 60_000 }).toEqual([true, true, true]);
});
