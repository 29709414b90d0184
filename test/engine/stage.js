/*
 * The IKE stage alone, with a real daemon and real peers, from any state to any other.
 *
 *   10.1.0.0/24, 10.1.1.0/24 ── ike-gateway 192.0.2.1 ──┬── ike-peer-2 192.0.2.2 (IKEv2) ── 10.2.0.0/16
 *                                                       └── ike-peer-3 192.0.2.3 (IKEv1) ── 10.3.0.0/16
 */
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { openEngines } from '../../dist/agent/ike/engines.js';
import { parseSas, parseStatus } from '../../dist/agent/ike/libreswan/sas.js';
import { passPoliciesAmong } from '../../dist/agent/ike/pass-policies.js';
import { IkeDaemonStage } from '../../dist/agent/ike/stage.js';
import { GatewayFiles } from '../../dist/agent/stage/gateway-files.js';
import { Topology } from '../../dist/lab/topology.js';
import { processesIn } from '../../dist/linux/processes.js';
import { run } from '../../dist/linux/run.js';
import { listKernelPolicies, listKernelSas } from '../../dist/linux/xfrm.js';
import { createLog } from '../../dist/runtime/log.js';
import { ViciClient } from '../../dist/wire/vici/client.js';
import { installLibreswan } from '../support/libreswan.js';
import { Peer } from '../support/peer.js';
import { walkStates } from '../support/stage-walk.js';
import { until } from './rig.js';

const namespace = 'ike-gateway';
const GATEWAY = '192.0.2.1';
export const LAYOUT = {
  namespace,
  inside: ['eth1'],
  attached: ['10.1.0.0/24', '10.1.1.0/24'],
  outside: [GATEWAY],
  tunnelsOnly: false,
};
export const SALT = 'the same in every state';

const FILES = { strongswan: 'ike/charon', libreswan: 'pluto/pluto' };
const proposals = [{ encryption_algorithm: 'aes-256', auth_algorithm: 'sha256', pfs: 'group14' }];

/** A tunnel to peer `n`. */
export function tunnelTo(n, id, { local = ['10.1.0.0/24'], peer = [`10.${n}.0.0/24`], ...changes } = {}) {
  const { localId = '', psk = 'first key', lifetime = 3600, ...fields } = changes;
  return {
    id,
    requires: [],
    admin_state_up: true,
    service_admin_state_up: true,
    local: { external_v4_ip: GATEWAY, external_v6_ip: null, id: localId },
    peer: { type: 'address', address: `192.0.2.${n}`, id: `192.0.2.${n}` },
    authentication: { type: 'psk', psk },
    traffic: { type: 'policy', local_cidrs: local, peer_cidrs: peer },
    initiator: 'bi-directional',
    mtu: 1500,
    dpd: { action: 'hold', interval: 30, timeout: 120 },
    ike: { version: n === 3 ? 'v1' : 'v2', mode: 'main', lifetime: 3600, proposals },
    child: { protocol: 'esp', mode: 'tunnel', lifetime, proposals },
    ...fields,
  };
}

export function specOf(...tunnels) {
  return { engine: null, placed_at: 1, routing: { ports: [{ role: 'gateway' }] }, tunnels, unsupported: [] };
}

const [a, b] = [tunnelTo(2, 'a'), tunnelTo(3, 'b')];
/** Nobody has its peer's address. Its peer CIDR covers an attached subnet, which needs a route or policy of its own. */
const waiting = tunnelTo(9, 'waiting', { initiator: 'response-only', peer: ['10.1.1.0/24', '10.9.0.0/24'] });

/** A brief walk takes the first three. */
const STATES = {
  'two peers': specOf(a, b),
  'another key and identity': specOf(tunnelTo(2, 'a', { localId: 'other.example', psk: 'second key' }), b),
  'another mtu, and a tunnel that waits': specOf({ ...a, mtu: 1400 }, waiting),
  'two tunnels on one IKE SA': specOf(a, tunnelTo(2, 'c', { peer: ['10.2.1.0/24'] })),
  'more subnets and another lifetime': specOf(
    tunnelTo(2, 'a', { local: LAYOUT.attached, peer: ['10.2.0.0/24', '10.2.1.0/24'] }),
    tunnelTo(3, 'b', { lifetime: 1800 }),
  ),
  'only a disabled tunnel': specOf({ ...a, admin_state_up: false }),
};

function wantedState({ admin_state_up, initiator }) {
  return !admin_state_up ? 'admin_disabled' : initiator === 'response-only' ? 'waiting_for_peer' : 'ACTIVE';
}

/** A gateway's namespace and its peers, until the test ends. */
export async function newGateway(engine, esp) {
  if (engine === 'libreswan') await installLibreswan();
  const topology = new Topology();
  const dir = mkdtempSync(join(tmpdir(), 'culvert-stage-'));
  const log = createLog('error');
  const files = new GatewayFiles(dir, 'router', log);
  const engines = await openEngines([engine], esp);
  const stages = [];
  const newStage = () => {
    const context = { files, log, engines, namespace: () => namespace, endStockDaemon: async () => false };
    stages.push(new IkeDaemonStage({ ...context, onEvent: () => undefined, count: () => undefined }));
    return stages.at(-1);
  };
  const peers = [];
  onTestFinished(async () => {
    for (const stage of stages) stage.detach();
    await newStage().remove();
    for (const peer of peers) await peer.destroy();
    await topology.remove();
    rmSync(dir, { recursive: true });
  });

  await topology.addBridges(['ike-wan', 'ike-lan']);
  const addRouter = (name, address, lan) =>
    topology.addRouter(name, [
      { bridge: 'ike-wan', addresses: [`${address}/24`] },
      { bridge: 'ike-lan', addresses: lan },
    ]);
  await addRouter(namespace, GATEWAY, ['10.1.0.1/24', '10.1.1.1/24']);
  for (const [n, version] of [
    [2, 2],
    [3, 1],
  ]) {
    await addRouter(`ike-peer-${n}`, `192.0.2.${n}`, [`10.${n}.0.1/24`, `10.${n}.1.1/24`]);
    peers.push(await new Peer(`ike-peer-${n}`, `192.0.2.${n}`).start());
    const usual = { gateway: GATEWAY, version, psk: 'first key', children: [[`10.${n}.0.0/16`, '10.1.0.0/16']] };
    const other = { ...usual, remoteId: 'other.example', psk: 'second key' };
    await peers.at(-1).configure(...(version === 2 ? [usual, other] : [usual]));
  }
  await files.create();

  const fileOf = (extension) => join(files.folder, `${FILES[engine]}.${extension}`);

  /** Repeats `set`, as the worker does, until every tunnel is in its wanted state. Gives the snapshots of their SAs. */
  async function converge(stage, spec, requests = {}) {
    // A new folder would get a random salt, and names could then not be compared.
    if (spec.tunnels.some((tunnel) => tunnel.admin_state_up)) {
      mkdirSync(dirname(fileOf('salt')), { recursive: true, mode: 0o700 });
      writeFileSync(fileOf('salt'), SALT, { mode: 0o600 });
    }
    const links = { layout: LAYOUT, rebuilt: false, connected: true, problems: [] };
    const usual = { links, verify: false, detailed: false, maintain: false, resets: new Set() };
    let result = await stage.set(spec, { ...usual, ...requests });
    const statesNow = async () => {
      result = await stage.set(spec, usual);
      return spec.tunnels.map(({ id }) => result.states.get(id).reason ?? 'ACTIVE');
    };
    await until('the wanted states', statesNow, (states) => isDeepStrictEqual(states, spec.tunnels.map(wantedState)));
    return result.snapshots;
  }

  async function vici(ask) {
    const client = await ViciClient.connect(fileOf('vici'), { timeoutMs: 60_000, onLost: () => undefined });
    return ask(client).finally(() => client.close());
  }

  /** Whether one child SA carries all pairs or each has its own depends on which were up before, so pairs are listed. */
  const inCharon = () =>
    vici(async (client) => {
      const connections = Object.assign({}, ...(await client.list('list-conns', 'list-conn')));
      const ikeSas = (await client.list('list-sas', 'list-sa')).flatMap(Object.entries);
      const pairs = ikeSas.flatMap(([ike, sa]) =>
        Object.values(sa['child-sas']).flatMap((child) =>
          connections[ike]?.children[child.name]
            ? child['local-ts'].flatMap((local) => child['remote-ts'].map((peer) => `${ike} ${local} ${peer}`))
            : `the outdated SA ${child.name}`,
        ),
      );
      const seen = { connections, keys: (await client.command('get-shared')).keys.toSorted(), pairs: pairs.sort() };
      // A name's serial number depends on the SAs that were up when it was loaded.
      return JSON.parse(JSON.stringify(seen).replace(/~\d+/g, ''));
    });

  async function inPluto(pid) {
    const whack = (command) => run('whack', ['--ctlsocket', `/proc/${pid}/root/run/pluto/pluto.ctl`, command]);
    const { conns, version } = parseStatus(await whack('--status'));
    const sas = parseSas(await whack('--showstates'), version);
    const children = sas.filter(({ carrying }) => carrying);
    // A conn that is out of date stays loaded, with no child, for as long as its IKE SA carries another's.
    const isRetired = (conn) =>
      !children.some((child) => child.conn === conn) &&
      sas.some((sa) => sa.conn === conn && children.some(({ parent }) => parent === sa.id));
    return {
      connections: [...conns].filter((conn) => !isRetired(conn)).sort(),
      keys: readFileSync(fileOf('secrets'), 'utf8'),
      pairs: children.map(({ conn }) => conn).sort(),
    };
  }

  async function observe() {
    const lines = async (...args) => (await run('ip', args, { namespace })).split('\n').sort();
    const pids = await processesIn(namespace, ['charon', 'pluto']);
    const routes = [
      ...(await lines('-4', 'route', 'show', 'table', 'all')),
      ...(await lines('-6', 'route', 'show', 'table', 'all')),
    ];
    const host = {
      daemons: pids.length,
      files: readdirSync(files.folder),
      links: (await lines('-brief', 'link')).map((line) => line.split(/[ @]/)[0]),
      rules: [await lines('-4', 'rule'), await lines('-6', 'rule')],
      // Whether a destination has the daemon's route, the agent's or both depends on the SAs that it had before.
      routes: [
        ...new Set(
          routes.filter((line) => line.includes('table 220')).map((line) => line.replace(/(?<=ipsec0).*/, '')),
        ),
      ],
    };
    const policies = esp === 'kernel' ? await listKernelPolicies(namespace) : [];
    if (pids.length === 0) return { ...host, policies, sas: esp === 'kernel' ? await listKernelSas(namespace) : [] };
    const daemon = await (engine === 'strongswan' ? inCharon() : inPluto(pids[0]));
    return { ...host, passPolicies: passPoliciesAmong(policies).sort(), ...daemon };
  }

  return { newStage, converge, observe, vici };
}

export function spisOf(snapshot) {
  return snapshot.childSas.map(({ spi_in, spi_out }) => `${spi_in}/${spi_out}`).sort();
}

/** The body of a test. Besides what `walkStates` checks, a tunnel that has not changed must keep its SAs. */
export async function walkIkeStage({ engine, esp, brief }) {
  const { newStage, converge, observe } = await newGateway(engine, esp);
  let running = new Map();
  let kept = 0;
  let stepAgain;
  const adoptions = await walkStates({
    seed: 1,
    states: Object.fromEntries(Object.entries(STATES).slice(0, brief ? 3 : undefined)),
    newStage,
    // A later step closes the SAs that have been replaced.
    async observe() {
      await stepAgain?.();
      return observe();
    },
    async set(stage, spec, verify) {
      const snapshots = await converge(stage, spec, { verify });
      stepAgain = () => converge(stage, spec);
      const earlier = running;
      running = new Map();
      for (const { mtu, ...tunnel } of spec.tunnels.filter((each) => wantedState(each) === 'ACTIVE')) {
        const spis = spisOf(snapshots.get(tunnel.id));
        running.set(tunnel.id, { tunnel, spis });
        if (!isDeepStrictEqual(earlier.get(tunnel.id)?.tunnel, tunnel)) continue;
        expect(spis, `the SAs of the unchanged tunnel ${tunnel.id}`).toEqual(earlier.get(tunnel.id).spis);
        kept += spis.length;
      }
    },
    async remove(stage) {
      [running, stepAgain] = [new Map(), undefined];
      await stage.remove();
    },
  });
  expect(Math.min(adoptions, kept)).toBeGreaterThan(0);
}
