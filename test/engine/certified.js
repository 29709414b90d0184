// Both ends of a connection with certificates, for the tests that change one thing about them.
import { afterAll, beforeAll } from 'vitest';
import { certificate } from '../../dist/model/certificates.js';
import { Pki } from '../support/pki.js';

export const GATEWAY = 'gateway.example';
export const nameOf = (peer) => `branch-${peer.n}.example`;

/** `ours` signs the gateway's certificates and `theirs` the peers'. Both are intermediates, under roots of their own. */
export class Certified {
  constructor(rig) {
    this.rig = rig;
    beforeAll(async () => {
      this.pki = new Pki();
      const below = async (name) => this.pki.authority(name, { issuer: await this.pki.authority(`${name} root`) });
      [this.ours, this.theirs] = [await below('Ours'), await below('Theirs')];
      this.own = await this.gateway();
    });
    afterAll(() => this.pki.remove());
  }

  /** A certificate resource whose key Culvert has made, with the chain that `options` describe. */
  async gateway({ key_type, subject = `O=Tests, CN=${GATEWAY}`, ca = this.ours, ...options } = {}) {
    const { api } = this.rig;
    const { id, csr } = await api.create(certificate, { subject, subject_alt_names: [GATEWAY], key_type });
    const signed = await ca.sign(csr, options);
    return { ...(await api.update(certificate, id, { chain: signed.chain })), ...signed };
  }

  issue(peer, { ca = this.theirs, ...options } = {}) {
    return ca.issue(`/O=Tests/CN=${nameOf(peer)}`, { names: `DNS:${nameOf(peer)}`, ...options });
  }

  /** Our side. */
  desired(peer, connection = {}, more = {}) {
    const usual = { certificate_id: this.own.id, peer_ca: this.theirs.root, local_id: GATEWAY, peer_id: nameOf(peer) };
    return { psk: null, ...more, connection: { ...usual, ...connection } };
  }

  /** The far side's changes. It trusts only our root, so the gateway must send its intermediate. */
  far(peer, issued, changes = {}) {
    return { id: nameOf(peer), remoteId: GATEWAY, certificate: { ...issued, cas: this.ours.root }, ...changes };
  }

  /** Both sides, up. */
  async tunnel(peer, issued, connection, more) {
    const desired = this.desired(peer, connection, more);
    if (desired.connection.initiator !== 'response-only') return this.rig.tunnel(peer, desired, this.far(peer, issued));
    const listening = await this.rig.listen(peer, desired);
    await this.call(peer, issued, desired);
    return this.rig.active(listening);
  }

  async call(peer, issued, desired = {}, changes = {}) {
    await peer.configure(this.rig.farSide(peer, desired, this.far(peer, issued, changes)));
    await peer.hangUp();
    await peer.initiate();
  }
}
