// The far end's files for route-based connections, unedited in real daemons.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { ping } from '../../dist/lab/topology.js';
import { ip, listLinks } from '../../dist/linux/ip.js';
import { run } from '../../dist/linux/run.js';
import { FarBird } from '../support/far-bird.js';
import { FarFrr } from '../support/far-frr.js';
import { installLibreswan } from '../support/libreswan.js';
import { swanctlOfVyos } from '../support/vyos.js';
import { test } from './cases.js';
import { until } from './rig.js';
import { LAN, LAN_HOST, routesOf, routeTo } from './routed.js';

/** Each starts a daemon with the files, until the test ends. */
const SPEAKERS = {
  async bird(namespace, [session, example]) {
    const [bird, dir] = [new FarBird(namespace), mkdtempSync(join(tmpdir(), 'culvert-files-'))];
    onTestFinished(() => rmSync(dir, { recursive: true }));
    onTestFinished(() => bird.destroy());
    for (const { name, content } of [session, example]) writeFileSync(join(dir, name), content);
    await bird.configure(`include "${join(dir, example.name)}";`);
  },
  async frr(namespace, [{ content }]) {
    const frr = new FarFrr(namespace, { whole: true });
    onTestFinished(() => frr.stop());
    await frr.start(content);
  },
};

const PUNCTUATION = String.raw`!#$%&'()*+,-./:;<=>?@[\]^_${'`'}{}~\n|`;

export function bgpFileTests(rig) {
  test.each([
    ['bird', 4, { bgp_password: ` ${PUNCTUATION}\\`, bfd: true }],
    ['bird', 6, { peer_asn: 65_000 }],
    ['frr', 4, { bgp_password: PUNCTUATION, bfd: true }],
    ['frr', 6, { peer_asn: 4_200_000_000 }],
  ])('Routed files: %s exchanges routes over IPv%i', async (format, family, fields) => {
    const site = await rig.routedSite();
    const [edge] = site.edges;
    // No route of the edge's is to this one.
    const peerCidrs = [site.cidrs[family], family === 4 ? '172.20.0.0/16' : 'fd00:aaaa::/48'];
    const connection = await routeTo(rig, edge, {
      family,
      peerCidrs,
      fields: { ...edge.bgpFields(family), ...fields },
    });
    await ip(site.namespace, [['route', 'replace', LAN[family], 'via', edge.lan[family], 'proto', 99]]);
    await SPEAKERS[format](edge.namespace, await rig.world.peerFiles(connection, format));
    await rig.active(connection);
    await rig.reaches('host-a', site.hosts[family]);
    const routes = await until(
      'both prefixes',
      () => routesOf(rig, connection),
      ({ learned }) => learned.length === 2,
    );
    expect(routes).toMatchObject({ learned: peerCidrs.toSorted(), rejected: [] });
    if (fields.bfd) await until('BFD', async () => (await rig.world.diagnose(connection)).bgp.bfd === 'up');
  });
}

const runOn = (peer, { content }) => run('sh', ['-c', content], { namespace: peer.namespace });

async function filesOf(rig, connection, format) {
  await rig.applied(connection);
  return rig.world.peerFiles(connection, format);
}

/** Whatever the far end sends for `address`, none of it may be in clear. */
async function expectClosed(rig, peer, address) {
  const capture = await rig.world.capture();
  expect((await ping(`host-${peer.n}`, address, 2, 1)).received).toBe(0);
  expect((await capture.stop()).clear).toEqual([]);
}

/** These need xfrm interfaces at the far end. Their peers are new, as nothing undoes the script. */
export function linkFileTests(rig) {
  async function newPeer(kind) {
    if (kind === 'libreswan') await installLibreswan();
    const peer = await rig.newPeer(kind);
    onTestFinished(() => peer.stop('SIGKILL'));
    return peer;
  }

  test.each(['strongswan', 'libreswan'])('Routed files: %s runs two static tunnels, and fails closed', async (kind) => {
    const peer = await newPeer(kind);
    const second = { subnetIds: [rig.world.subnets.b], peerCidrs: [`10.${peer.n}.1.0/24`] };
    const connections = [
      await rig.connect(peer, { connection: { tunnel_type: 'route' } }),
      await rig.connect(peer, {
        ...second,
        connection: { tunnel_type: 'route', peer_id: 'second.example', initiator: 'response-only' },
      }),
    ];
    const files = await Promise.all(connections.map((each) => filesOf(rig, each, kind)));
    const scripts = files.flat().filter(({ name }) => name.endsWith('-link.sh'));
    for (const script of [...scripts, ...scripts]) await runOn(peer, script);
    await expectClosed(rig, peer, LAN_HOST[4]);
    await peer.load(
      [0, 1].map((index) => ({ ...files[0][index], content: files.map((each) => each[index].content).join('\n') })),
    );
    for (const connection of connections) await rig.active(connection);
    await rig.reaches('host-a', peer.host);
    await rig.reaches('host-b', `10.${peer.n}.1.10`);

    await peer.stop();
    await expectClosed(rig, peer, LAN_HOST[4]);
    const links = (await listLinks(peer.namespace)).filter(({ name }) => /^ipsec\d{2}/.test(name));
    expect(links).toHaveLength(2);
    await ip(
      peer.namespace,
      links.map(({ name }) => ['link', 'delete', name]),
    );
    await expectClosed(rig, peer, LAN_HOST[4]);
  });

  test.each([
    ['strongswan', 'frr', 4],
    ['libreswan', 'bird', 4],
    ['strongswan', 'bird', 6],
    ['libreswan', 'frr', 6],
  ])('Routed files: %s with %s carries IPv%i, and nothing before BGP', async (kind, speaker, family) => {
    const peer = await newPeer(kind);
    const [cidr, host] = family === 4 ? [peer.cidr, peer.host] : [`fd00:${peer.n}::/64`, `fd00:${peer.n}::10`];
    const [ours, theirs] = family === 4 ? ['169.254.9.2/30', '169.254.9.1'] : ['fd00:ffff::2/126', 'fd00:ffff::1'];
    const connection = await rig.connect(peer, {
      subnetIds: [rig.world.subnets[family === 4 ? 'a' : 'a6']],
      peerCidrs: [cidr],
      connection: { tunnel_type: 'route', local_inside_address: ours, peer_inside_address: theirs, peer_asn: 64_512 },
    });
    const files = await filesOf(rig, connection, kind);
    await runOn(peer, files.at(-1));
    await peer.load(files);
    await expectClosed(rig, peer, LAN_HOST[family]);
    await SPEAKERS[speaker](peer.namespace, await rig.world.peerFiles(connection, speaker));
    await rig.active(connection);
    await rig.reaches('host-a', host);
  });

  test('Routed files: a static default route leaves the way to the gateway open', async () => {
    const peer = await newPeer('strongswan');
    const connection = await rig.connect(peer, {
      connection: { tunnel_type: 'route', extra_local_cidrs: '0.0.0.0/0' },
    });
    const files = await filesOf(rig, connection, 'strongswan');
    for (const _ of [1, 2]) await runOn(peer, files.at(-1));
    await peer.load(files);
    await rig.active(connection);
    await rig.reaches('host-a', peer.host);
    expect(await run('ip', ['route', 'get', '192.0.2.1'], { namespace: peer.namespace })).toMatch(/dev ipsec\d/);
  });

  test("Routed files: the daemon of VyOS carries a vti's traffic", async () => {
    const peer = await newPeer('strongswan');
    const connection = await rig.connect(peer, { connection: { tunnel_type: 'route' } });
    const [{ content }] = await filesOf(rig, connection, 'vyos');
    const [, cidr, vti, number] = /static route (\S+) interface (vti(\d+))/.exec(content);
    await ip(peer.namespace, [
      ['link', 'add', vti, 'up', 'type', 'xfrm', 'dev', 'lo', 'if_id', Number(number) + 1],
      ['route', 'add', cidr, 'dev', vti],
    ]);
    await peer.load([{ content: swanctlOfVyos(content) }]);
    expect(await rig.active(connection)).toMatchObject({ status_reason: null });
    await rig.reaches('host-a', peer.host);
  });
}
