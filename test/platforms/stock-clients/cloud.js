// The stock cloud's Keystone, with `culvert up` where its catalog expects Neutron, and a far end on the public network.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ping } from '../../../dist/lab/topology.js';
import { Stock } from '../../openstack/support/stock.js';

export const SITE = { cidr: '10.1.0.0/24', routerAddress: '10.1.0.1' };

export async function startCloud() {
  const stock = await Stock.up(['--no-neutron'], { fresh: true });
  const [account] = /^\[keystone_authtoken\][^[]*/m.exec(readFileSync(join(stock.dir, 'etc/neutron.conf'), 'utf8'));
  const culvert = await stock.spawnCulvert(
    ...['ctl', 'culvert', 'up', '--state-dir', join(stock.dir, 'ctl/culvert'), '--bridge-mapping', 'public:ext'],
    ...['--config-file', stock.write('culvert.conf', `[DEFAULT]\nauth_strategy = keystone\ndebug = true\n${account}`)],
    ...['--bridge-mapping', 'lan:mgmt', '--listen', new URL(stock.env.NEUTRON_URL).host],
  );
  await culvert.says(/is ready/);
  const [uplink, peer] = [await stock.publicNetwork(), await stock.addPeer(1)];
  const answers = async () => (await ping(peer.hostNamespace, SITE.routerAddress)).received;
  return {
    stock,
    culvert,
    uplink,
    peer,
    api: stock.client('member'),
    /** The far end's files name no other way in, so an answer has come through the tunnel. */
    async expectTunnel() {
      await expect.poll(answers).toBe(3);
      const [child] = (await peer.children()).filter((each) => Number(each['packets-in']) >= 3);
      expect(child).toMatchObject({ 'remote-ts': SITE.cidr, 'integ-alg': 'HMAC_SHA2_256_128' });
    },
    expectNoTunnel: () => expect.poll(answers).toBe(0),
    /** Has the far end wait for a tunnel from this router. */
    expectCallFrom: (router, psk) =>
      peer.configure({
        gateway: router.external_gateway_info.external_fixed_ips[0].ip_address,
        psk,
        children: [[peer.cidr, SITE.cidr]],
      }),
  };
}
