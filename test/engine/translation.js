// NAT between sites that have the same addresses.
import { expect } from 'vitest';
import { ip } from '../../dist/linux/ip.js';
import { setSysctls } from '../../dist/linux/namespaces.js';
import { run } from '../../dist/linux/run.js';
import { pingOutput, refusals } from '../support/datagrams.js';
import { transfer } from '../support/world.js';
import { test } from './cases.js';
import { until } from './rig.js';
import { tunnelBetween } from './transit.js';

/** Every site has the first subnet, and a machine at 10 in it. The others are how the three sites are shown. */
const SITES = {
  IPv4: ['10.1.0.', '172.16.1.', '172.27.202.', '192.168.3.'],
  IPv6: ['fd00:1::', 'fd16:1::', 'fd27:2:abcd:ef01::', 'fc33:3::'],
};
const cidrOf = (prefix) => (prefix.includes(':') ? `${prefix}/64` : `${prefix}0/24`);
const NO_RATE_LIMIT = { 'ipv4/icmp_ratemask': 0, 'ipv6/icmp/ratelimit': 0 };

/** A far end whose LAN has the addresses of ours. */
async function twin(rig) {
  const peer = await rig.newPeer();
  const host = `host-${peer.n}`;
  const renumber = (device, last) => [
    ['address', 'flush', 'dev', device, 'scope', 'global'],
    ...[`10.1.0.${last}/24`, `fd00:1::${last}/64`].map((address) => ['address', 'add', address, 'dev', device]),
  ];
  await ip(peer.namespace, renumber('eth1', 1));
  const routes = ['10.1.0.1', 'fd00:1::1'].map((via) => ['route', 'replace', 'default', 'via', via]);
  await ip(host, [...renumber('eth0', 10), ...routes]);
  for (const namespace of [host, 'host-a']) await setSysctls(namespace, NO_RATE_LIMIT);
  return { peer, host };
}

export function translationTests(rig) {
  let twins;
  test.each(Object.keys(SITES))(
    'NAT: three sites with one %s subnet talk, with TCP and ICMP errors',
    async (family) => {
      twins ??= [await twin(rig), await twin(rig)];
      const [real, ours, ...theirs] = SITES[family].map(cidrOf);
      const [, here, ...there] = SITES[family].map((prefix) => `${prefix}10`);
      for (const [index, { peer }] of twins.entries()) {
        await peer.hangUp();
        const nat = { local_nat: [`${real}=${ours}`], peer_nat: [`${real}=${theirs[index]}`] };
        // The first can name the second only once that is there.
        const extra_local_cidrs = theirs.slice(0, index);
        twins[index].connection = await tunnelBetween(rig, peer, [ours, theirs[1 - index]], real, {
          ...nat,
          extra_local_cidrs,
        });
      }
      const [first, second] = twins;
      expect(await first.peer.children()).toMatchObject([{ 'local-ts': real, 'remote-ts': ours }]);
      await rig.applied(await rig.world.update(first.connection, { extra_local_cidrs: [theirs[1]] }));
      await rig.active(first.connection);

      const ways = [
        ['host-a', first.host, there[0]],
        [second.host, 'host-a', here],
        [first.host, second.host, there[1]],
      ];
      for (const [from, , address] of ways) await rig.reaches(from, address);
      const capture = await rig.world.capture();
      for (const [from, to, address] of ways) {
        expect(await transfer(from, to, address, 100_000), `TCP from ${from}`).toBe(100_000);
        expect(await refusals(from, address, 100), `errors to ${from}`).toBe(100);
      }

      // Errors of the routers on the way: ours to either side, and the far end's to us.
      // The machine may remember the path's MTU from another engine's turn.
      for (const flag of ['-4', '-6']) await run('ip', [flag, 'route', 'flush', 'cache'], { namespace: 'host-a' });
      const tooLong = await pingOutput('host-a', there[1], '-Mdo', '-s1360');
      expect(tooLong).toMatch(/mtu ?= ?1379/);
      const expired = (from, address, ttl) => pingOutput(from, address, `-t${ttl}`);
      expect(await expired(second.host, here, 2)).toMatch(new RegExp(`From ${SITES[family][1]}[01]? .*[Ee]xceeded`));
      const farRouter = new RegExp(`From ${SITES[family][3]}1 .*[Ee]xceeded`);
      expect(await expired('host-a', there[1], rig.provider === 'ovn' ? 3 : 2)).toMatch(farRouter);
      await until('fragments to pass', async () => /1 received/.test(await pingOutput('host-a', there[0], '-s4000')));
      // These are the later fragments of ESP packets.
      expect((await capture.stop()).clear.filter((line) => !line.endsWith('ip-proto-50'))).toEqual([]);
    },
  );
}
