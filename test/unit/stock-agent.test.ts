import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { StockServer } from '../../src/agent/upstream/stock/server.js';
import { LocalBus } from '../../src/bus/local-bus.js';
import { checkServerKind } from '../../src/cli/wiring/host-checks.js';
import { loadAgentConfig } from '../../src/config/load.js';
import { down } from '../../src/model/status.js';
import { createLog } from '../../src/runtime/log.js';
import { scratchDir } from '../support/api.js';
import { serveAsStock, stockService } from '../support/stock-server.js';

const HOUR = 3_600_000;

describe('under a stock server', () => {
  async function linked(timeouts = {}, log = createLog('silent')) {
    const [a, b] = [stockService(), stockService()];
    const bus = new LocalBus(log);
    const server = serveAsStock(bus, () => [a, b]);
    const waits = { keepMs: HOUR, emptyMs: HOUR, hintedEmptyMs: 5, ...timeouts };
    const link = new StockServer(bus, { host: 'h', provider: 'l3', timeouts: waits }, log);
    await link.list(true);
    return { link, server, a, b };
  }

  test('routers share one question, which has only the stock argument', async () => {
    const { link, server, a, b } = await linked();
    for (const { router_id } of [a, b]) link.onHint(router_id, 'changed');
    const routers = await Promise.all([a, b].map(({ router_id }) => link.fetch(router_id)));
    expect(routers.map((router) => router.tunnels[0].service_id)).toEqual([a.id, b.id]);
    expect(server.questions).toEqual([{ host: 'h' }, { host: 'h' }]);
  });

  test('a router is gone once an answer has others and not it', async () => {
    const { link, server, a, b } = await linked();
    server.answer = () => [b];
    await link.list(true);
    expect(await link.fetch(a.router_id)).toBeNull();
  });

  test('neither a failure nor an empty answer says that a router is gone', async () => {
    const { link, server, a } = await linked();
    server.answer = () => Promise.reject(new Error('DBError'));
    link.onHint(a.router_id, 'changed');
    await expect(link.fetch(a.router_id)).rejects.toThrow('DBError');

    const answers = [[], [a]];
    server.answer = () => answers.shift() ?? [];
    expect(await link.fetch(a.router_id)).toMatchObject({ router_id: a.router_id });
    for (const _ of [1, 2]) {
      await link.list(true);
      await expect(link.fetch(a.router_id)).rejects.toThrow(/lists nothing/);
    }
  });

  test.each([true, false])('empty answers that last do say so (hint: %s)', async (hinted) => {
    const { link, server, a } = await linked(hinted ? {} : { emptyMs: 20 });
    server.answer = () => [];
    if (hinted) link.onHint(a.router_id, 'changed');
    else await link.list(true);
    await expect.poll(() => link.fetch(a.router_id)).toBeNull();
    expect(await link.fetch(a.router_id)).toBeNull();
    expect(server.questions.length).toBeGreaterThan(2);
  });

  test('a router that was taken away is not asked about, as that would schedule it here again', async () => {
    const { link, server, a, b } = await linked();
    link.onHint(a.router_id, 'removed');
    expect([await link.fetch(a.router_id), await link.list(false)]).toEqual([null, [b.router_id]]);
    expect(server.questions).toHaveLength(1);
    link.onHint(a.router_id, 'changed');
    expect(await link.fetch(a.router_id)).not.toBeNull();
  });

  test('peer CIDRs that cannot be read, and so cannot be protected, hold up only their router and are not quoted', async () => {
    const { link, server, a, b } = await linked();
    server.answer = () => [stockService(a.router_id, { peer_cidrs: ['a secret'] }), b];
    await link.list(true);
    await expect(link.fetch(a.router_id)).rejects.toThrow(/custom at 0\.ipsec_site_connections\.0\.peer_cidrs\.0\.$/);
    expect(await link.fetch(b.router_id)).not.toBeNull();
  });

  test.each([{ dpd_action: 'from-a-later-release' }, { ikepolicy: null }, { psk: undefined }])(
    'a connection with %j is one unsupported tunnel, whose peer CIDRs are still protected',
    async (changes) => {
      const { link, server, a } = await linked();
      const [good] = a.ipsec_site_connections;
      const [bad] = stockService(a.router_id, { ...changes, peer_cidrs: ['10.77.0.0/24'] }).ipsec_site_connections;
      server.answer = () => [{ ...a, ipsec_site_connections: [good, bad] }];
      await link.list(true);
      const spec = await link.fetch(a.router_id);
      expect(spec.tunnels.map(({ id }) => id)).toEqual([good.id]);
      expect(spec.unsupported).toEqual([{ id: bad.id, service_id: a.id, generation: null, requires: [] }]);
      expect(spec.protected_prefixes.toSorted()).toEqual([...good.peer_cidrs, '10.77.0.0/24'].sort());
    },
  );

  test('a report has the stock form, flags what is pending, and is never sent by a backup', async () => {
    const { link, server, a } = await linked();
    server.answer = () => [{ ...a, status: 'ACTIVE' }];
    await link.list(true);
    await link.fetch(a.router_id);
    const [{ id }] = a.ipsec_site_connections;
    const status = [{ id: a.id, status: 'ACTIVE', ipsec_site_connections: { [id]: down('peer_unreachable') } }];
    for (const ha_state of ['backup', 'primary']) await link.report({ router_id: a.router_id, status, ha_state });
    const ipsec_site_connections = { [id]: { status: 'DOWN', updated_pending_status: true } };
    expect(server.reports).toEqual([
      { status: [{ id: a.id, status: 'ACTIVE', updated_pending_status: false, ipsec_site_connections }] },
    ]);
  });

  test("a connection's state is logged once, and forgotten when the connection goes", async () => {
    const log = Object.assign(createLog('silent'), { child: () => log, info: vi.fn() });
    const { link, server, a } = await linked({}, log);
    const [{ id }] = a.ipsec_site_connections;
    const status = [{ id: a.id, status: 'ACTIVE', ipsec_site_connections: { [id]: down('peer_unreachable') } }];
    const lines = [];
    for (const service of [a, a, stockService(a.router_id), a]) {
      server.answer = () => [service];
      await link.list(true);
      await link.fetch(a.router_id);
      if (service === a) await link.report({ router_id: a.router_id, status });
      lines.push(log.info.mock.calls.length);
    }
    expect(lines).toEqual([1, 1, 1, 2]);
  });
});

describe("a stock agent's files", () => {
  const driver = (name) => `[vpnagent]\nvpn_device_driver = neutron_vpnaas.services.vpn.device_drivers.${name}\n`;
  function load(text, flags = { stockServer: true }) {
    const file = join(scratchDir(), 'agent.ini');
    writeFileSync(file, text);
    return loadAgentConfig({ configFile: [file], ...flags });
  }

  test.each([
    [driver('ovn_ipsec.OvnStrongSwanDriver'), 'ovn', 'strongswan'],
    [driver('ovn_ipsec.OvnLibreSwanDriver'), 'ovn', 'libreswan'],
    [driver('strongswan_ipsec.StrongSwanDriver'), 'l3', 'strongswan'],
    [driver('libreswan_ipsec.LibreSwanDriver'), 'l3', 'libreswan'],
    ['[ovn]\novn_sb_connection = tcp:192.0.2.1:6642\n', 'ovn', 'strongswan'],
    ['', 'l3', 'libreswan'],
    [`${driver('ipsec.OpenSwanDriver')}[culvert]\nengines = strongswan\n`, 'l3', 'strongswan'],
  ])('%j mean %s with %s', (text, provider, engine) => {
    expect(load(text)).toMatchObject({ provider, engines: [engine] });
  });

  test("may hold what only Neutron's server reads, but no unknown driver or option of ours", () => {
    expect(load('[database]\nconnection = sqlite:///neutrondb\n[DEFAULT]\nbind_host =\n').databaseUrl).toBeUndefined();
    expect(() => load(driver('vendor.BoxDriver'))).toThrow(/agent.ini:2: invalid vpn_device_driver/);
    expect(() => load('[culvert]\nengine = strongswan\n')).toThrow(/Did you mean engines/);
  });

  test("keep our state apart from Neutron's, in the same place under either server", () => {
    const text = `[DEFAULT]\nstate_path = /srv/n\n${driver('ovn_ipsec.OvnStrongSwanDriver')}`;
    const folders = { stateDir: '/srv/n/culvert', stockFolder: '/srv/n/ipsec' };
    expect([load(text), load(text, {})]).toMatchObject([folders, folders]);
    expect(load(text, { stateDir: '/own' })).toMatchObject({ ...folders, stateDir: '/own' });
    expect(load('').stateDir).toBe('/var/lib/neutron/culvert');
    expect(load('', {})).toMatchObject({ stateDir: '/var/lib/culvert', stockFolder: undefined });
  });

  test("are refused without --stock-server if they are the L3 agent's", () => {
    const config = load(driver('strongswan_ipsec.StrongSwanDriver'), {});
    expect([checkServerKind(config), checkServerKind(config, true)]).toMatchObject([[{ level: 'fail' }], []]);
  });
});
