// Takes about 20 s.
import { expect, test } from 'vitest';
import { makePlan } from '../../dist/agent/ike/strongswan/plan.js';
import { tunnelOf } from '../../dist/agent/ike/tunnels.js';
import { LAYOUT, newGateway, SALT, specOf, spisOf, tunnelTo, walkIkeStage } from '../engine/stage.js';

test('the IKE stage goes from any state to any other', () => walkIkeStage({ engine: 'strongswan', esp: 'userspace' }));

test('an adopted strongSwan gets a new setting under the old name, keeps its SAs, and uses it for the next tunnel', async () => {
  const { newStage, converge, observe, vici } = await newGateway('strongswan', 'userspace');
  const spec = specOf(tunnelTo(2, 'a'));
  const earlierAgent = newStage();
  await converge(earlierAgent, spec);
  const wanted = await observe();
  const childSa = async (stage, requests) => (await converge(stage, spec, requests)).get('a').childSas[0];
  const reset = { resets: new Set(['a']) };

  // An earlier release rekeyed this child far sooner.
  const inputs = { esp: 'userspace', salt: `${SALT}1 `, loaded: new Set() };
  const [[name, settings]] = makePlan([tunnelOf(spec.tunnels[0], '192.0.2.2', LAYOUT)], inputs).connections;
  const [[child, childSettings]] = Object.entries(settings.children);
  const children = { [child]: { ...childSettings, rekey_time: '1000' } };
  await vici((client) => client.command('load-conn', { [name]: { ...settings, children } }));
  const old = await childSa(earlierAgent, reset);
  expect(old.rekey_in).toBeLessThanOrEqual(1000);
  earlierAgent.detach();

  const stage = newStage();
  expect(spisOf((await converge(stage, spec)).get('a'))).toEqual(spisOf({ childSas: [old] }));
  expect(await observe()).toEqual(wanted);

  await vici((client) => client.command('rekey', { child }));
  await expect.poll(async () => (await childSa(stage)).spi_in).not.toBe(old.spi_in);
  expect((await childSa(stage)).rekey_in).toBeLessThanOrEqual(1000);
  expect((await childSa(stage, reset)).rekey_in).toBeGreaterThan(2000);
});
