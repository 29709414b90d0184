// Connections with ECDSA certificates, beside those with a key: how soon they are up, and how soon they end.
// Each round starts with no daemon and no firewall table for the router, and polls every 5 ms.
import { existsSync } from 'node:fs';
import { prepareConnection } from '../dist/lab/provisioning.js';
import { certificate } from '../dist/model/certificates.js';
import { siteConnection } from '../dist/model/vpn.js';
import { waitFor } from '../dist/runtime/wait.js';
import { Pki } from '../test/support/pki.js';
import { PSK, World } from '../test/support/world.js';
import { percentile, report, rounded, rounds } from './figures.js';

const ROUNDS = 30;
const ENDINGS = 5;
const PATIENCE = { timeoutMs: 30_000, everyMs: 5 };

const [world, pki] = [await World.create(), new Pki()];
const { api } = world;

async function prepare(peer, connection) {
  const desired = { peerAddress: peer.address, peerCidrs: [peer.cidr], psk: connection ? null : PSK, connection };
  return prepareConnection(api, world.site, { ...desired, subnetIds: [world.subnets.a] });
}

/** Gives what `measure` gives of the connection that is up, or else the time that it took to come up. */
async function withConnection(attributes, measure) {
  const start = performance.now();
  const connection = await world.active(await api.create(siteConnection, attributes));
  const result = measure ? await measure(connection) : performance.now() - start;
  await api.remove(siteConnection, connection.id);
  await waitFor('the daemon to go', () => !existsSync(world.box.daemonFile(world.site.routerId, 'conf')), PATIENCE);
  return result;
}

try {
  const [keyed, certified, ca] = [await world.addPeer(2), await world.addPeer(3), await pki.authority('Bench')];
  const issue = (address, options) => ca.issue(`/CN=${address}`, { names: `IP:${address}`, ...options });
  const add = ({ key, chain }) => api.create(certificate, { private_key: key, chain });
  const give = (issued) => certified.configure(world.farSide(certified, { certificate: { ...issued, cas: ca.root } }));
  const fields = { certificate_id: (await add(await issue(world.gateway))).id, peer_ca: ca.root };
  await keyed.configure(world.farSide(keyed));
  await give(await issue(certified.address));

  const [byKey, byCertificate] = [await prepare(keyed), await prepare(certified, fields)];
  const pairs = await rounds(ROUNDS, async () => [await withConnection(byKey), await withConnection(byCertificate)]);
  const [ofKeys, ofCertificates] = [0, 1].map((index) => pairs.map((pair) => pair[index]));
  report('POST of a first connection to ACTIVE, with a key', ofKeys);
  report('The same with ECDSA certificates', ofCertificates);
  console.log(`That is ${rounded(percentile(ofCertificates, 0.5) / percentile(ofKeys, 0.5))} times as long.`);

  const endedSince = async (time) => {
    await waitFor("the peer's SA to end", async () => (await certified.negotiated()).length === 0, PATIENCE);
    return Date.now() - time;
  };
  const soon = () => Math.ceil(Date.now() / 1000 + 2) * 1000;
  const revocation = async () => {
    const issued = await issue(certified.address);
    const [peer_crl] = [await ca.revoke(issued), await give(issued)];
    return withConnection(byCertificate, async (connection) => {
      const start = Date.now();
      await world.update(connection, { peer_crl });
      return endedSince(start);
    });
  };
  const peersExpiry = async (_, notAfter = soon()) => {
    await give(await issue(certified.address, { notAfter }));
    return withConnection(byCertificate, () => endedSince(notAfter));
  };
  const ownExpiry = async (_, notAfter = soon()) => {
    await give(await issue(certified.address));
    const { id } = await add(await issue(world.gateway, { notAfter }));
    return withConnection({ ...byCertificate, certificate_id: id }, () => endedSince(notAfter));
  };
  report("PUT of a CRL to the end of the peer's SA", await rounds(ENDINGS, revocation));
  report("Expiry of the peer's certificate to the same", await rounds(ENDINGS, peersExpiry));
  report("Expiry of the gateway's certificate to the same", await rounds(ENDINGS, ownExpiry));
} finally {
  pki.remove();
  await world.destroy();
}
