// Lines of the log say what a router or a connection is called, and whose it is.
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { gatewayLog } from '../../src/agent/stage/gateway-log.js';
import type { Names } from '../../src/contract/gateway-spec.js';
import { fetchRouter } from '../../src/contract/methods.js';
import { newSite } from '../support/api.js';

const HOSTILE = 'branch","level":"error"} %s \u001b[2J';

function newLog() {
  const lines = [];
  return { lines, log: pino({ base: null, timestamp: false }, { write: (line) => lines.push(JSON.parse(line)) }) };
}

test("the server's lines name a router that is placed and a connection whose status changes", async () => {
  const site = await newSite();
  const { cloud, admin, member, connect } = site;
  const { lines, log } = newLog();
  cloud.log = log;
  const router = await member.create('routers', { name: 'edge' });
  const { id } = await connect({ name: HOSTILE });
  const [agent] = await admin.get('agents');
  await admin.remove(`agents/${agent.id}/vpn-routers`, site.router.id);
  expect(lines.filter(({ audit }) => !audit)).toMatchObject([
    { msg: 'Router placed', router: router.id, router_name: 'edge', project: 'demo' },
    { msg: 'Router placed', router: site.router.id, to: null },
    { msg: 'Connection status changed', level: 30, connection: id, connection_name: HOSTILE, project: 'demo' },
  ]);
});

test("the server's line on a change of status has the id and the name of the connection's router", async () => {
  const { cloud, admin, member, router, connect } = await newSite();
  await member.update('routers', router.id, { name: 'edge' });
  const { id } = await connect();
  const { lines, log } = newLog();
  cloud.log = log;
  const [agent] = await admin.get('agents');
  await admin.remove(`agents/${agent.id}/vpn-routers`, router.id);
  expect(lines.filter(({ msg }) => msg === 'Connection status changed')).toMatchObject([
    { connection: id, router: router.id, router_name: 'edge' },
  ]);
});

test("an agent's lines have the names of the latest spec, also those of a daemon's own log", async () => {
  const { ask, member, router, connect } = await newSite();
  const { id } = await connect({ name: HOSTILE });
  await member.update('routers', router.id, { name: 'edge' });
  const { lines, log } = newLog();
  let names: Names | undefined;
  const ofDaemon = gatewayLog(log, 'host-1', router.id, () => names).child({ device: 1 });
  ofDaemon.info('before');
  ({ names } = await ask(fetchRouter, { host: 'host-1', provider: 'l3', router_id: router.id, spec_version: 2 }));
  ofDaemon.info('after');
  ofDaemon.info({ connection: id }, 'one');
  ofDaemon.info({ connections: [id] }, 'many');
  const known = { level: 30, host: 'host-1', router: router.id, device: 1 };
  const named = { ...known, router_name: 'edge', project: 'demo' };
  expect(lines).toEqual([
    { ...known, msg: 'before' },
    { ...named, msg: 'after' },
    { ...named, msg: 'one', connection: id, connection_name: HOSTILE },
    { ...named, msg: 'many', connections: [id], connection_names: [HOSTILE] },
  ]);
});
