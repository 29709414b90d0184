// The side of a stock neutron-server that a VPN agent sees, for the answers that a real one cannot be made to give.
import { randomUUID } from 'node:crypto';

const suite = { auth_algorithm: 'sha256', encryption_algorithm: 'aes-256', pfs: 'group14', lifetime_value: 3600 };

/** A service with one connection, from 10.1.0.0/24 behind 198.51.100.2 to 10.2.0.0/24 behind 198.51.100.9. */
export function stockService(router_id = randomUUID(), connection = {}) {
  const row = () => ({ id: randomUUID(), name: '', status: 'PENDING_CREATE', admin_state_up: true });
  const usual = {
    ...row(),
    peer_address: '198.51.100.9',
    peer_id: '198.51.100.9',
    local_id: '',
    psk: 'a stock secret',
    mtu: 1500,
    initiator: 'bi-directional',
    dpd_action: 'hold',
    dpd_interval: 30,
    dpd_timeout: 120,
    local_cidrs: ['10.1.0.0/24'],
    peer_cidrs: ['10.2.0.0/24'],
    ikepolicy: { ...suite, ike_version: 'v2', phase1_negotiation_mode: 'main' },
    ipsecpolicy: { ...suite, transform_protocol: 'esp', encapsulation_mode: 'tunnel' },
  };
  const addresses = { external_v4_ip: '198.51.100.2', external_v6_ip: null };
  return { ...row(), router_id, ...addresses, ipsec_site_connections: [{ ...usual, ...connection }] };
}

/** Serves `bus`. `answer` gives the services, and may be replaced. */
export function serveAsStock(bus, answer) {
  const server = { answer, questions: [], reports: [] };
  const list = async (args) => {
    server.questions.push(args);
    return server.answer();
  };
  const update = async (args) => void server.reports.push(args);
  bus.serve('ipsec_driver', new Map(Object.entries({ get_vpn_services_on_host: list, update_status: update })));
  return server;
}
