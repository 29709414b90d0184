// Takes about 20 s.
import { expect, test } from 'vitest';
import { EarlyPackets } from '../../dist/agent/ike/early-packets.js';
import { makePlan } from '../../dist/agent/ike/strongswan/plan.js';
import { tunnelOf } from '../../dist/agent/ike/tunnels.js';
import { ip, listLinks } from '../../dist/linux/ip.js';
import { run } from '../../dist/linux/run.js';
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

test('a daemon starts on a flushed kernel, unless its namespace was made in the same pass', async () => {
  const { newStage, converge, observe } = await newGateway('strongswan', 'userspace');
  const [stage, spec] = [newStage(), specOf(tunnelTo(2, 'a'))];
  const keepsRoute = async (requests) => {
    await ip(LAYOUT.namespace, [['route', 'replace', 'blackhole', '10.99.0.0/24', 'table', 220]]);
    await converge(stage, spec, requests);
    const { routes } = await observe();
    await stage.remove();
    return routes.some((route) => route.includes('10.99.0.0/24'));
  };
  const links = { layout: LAYOUT, rebuilt: true, created: true, connected: true, problems: [] };
  expect(await keepsRoute({ links })).toBe(true);
  expect(await keepsRoute({})).toBe(false);
});

test('an agent that restarts while an SA is being replaced stops copying the packets of its peer', async () => {
  const { newStage, converge } = await newGateway('strongswan', 'userspace');
  const [earlierAgent, spec, { namespace }] = [newStage(), specOf(tunnelTo(2, 'a')), LAYOUT];
  const traces = async () => {
    const links = (await listLinks(namespace)).map(({ name }) => name);
    return `${links} ${await run('nft', ['list', 'tables'], { namespace })}`.match(/early0\w*/g)?.sort() ?? [];
  };
  await converge(earlierAgent, spec);
  await new EarlyPackets(namespace, 0, console).set({ peers: ['192.0.2.9'], spis: [] });
  earlierAgent.detach();
  expect(await traces()).toEqual(['early0', 'early0q', 'early0r']);

  await converge(newStage(), spec);
  expect(await traces()).toEqual([]);
});
