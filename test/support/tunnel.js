// A tunnel as an engine is given it, for tests of the engines' pure parts.
import { identityOf } from '../../src/model/identity.js';

const policy = { auth_algorithm: 'sha256', encryption_algorithm: 'aes-128', pfs: 'group14', lifetime_value: 3600 };

export function tunnel(id, changes = {}) {
  const connection = {
    id,
    psk: 'secret',
    peer_id: '203.0.113.10',
    local_id: '198.51.100.2',
    initiator: 'bi-directional',
    dpd_action: 'hold',
    dpd_interval: 30,
    dpd_timeout: 120,
    local_cidrs: ['10.1.0.0/24', '10.1.1.0/24'],
    peer_cidrs: ['10.2.0.0/24'],
    ikepolicy: { ...policy, ike_version: 'v2', phase1_negotiation_mode: 'main' },
    ipsecpolicy: { ...policy, transform_protocol: 'esp', encapsulation_mode: 'tunnel' },
    ...changes,
  };
  const ids = { localId: identityOf(connection.local_id), peerId: identityOf(connection.peer_id) };
  return { connection, localAddress: '198.51.100.2', peerAddress: '203.0.113.10', ...ids };
}
