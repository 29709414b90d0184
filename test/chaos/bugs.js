const RULES = 'agent/firewall/rules.js';
const PIPELINE = 'agent/gateway/pipeline.js';
const WORKER = 'agent/gateway/worker.js';

/**
 * Bugs that the checker must find. Each has a built `file`, and `edits`: pieces of it, and what takes their place.
 * `shows` is the violation that it causes, under `provider` if it needs one, and with the faults that match `only`.
 */
export const BUGS = {
  'fail-open': {
    file: 'server/queries/connections.js',
    edits: {
      '.select(SELECTOR_COLUMNS)':
        ".select(SELECTOR_COLUMNS).where('c.admin_state_up', '=', 1).where((c) => c('c.status_reason', 'is', null).or('c.status_reason', '!=', 'authentication_failed'))",
    },
    shows: /a packet for a peer .* arrive[sd] in internet|left in clear/,
  },
  'lost-write': {
    file: 'server/vpn/connections.js',
    edits: { '(changed), ...generation }': '(changed), ...generation, mtu: row.mtu }' },
    shows: /an acknowledged write is lost/,
  },
  'stale-status': {
    file: 'agent/gateway/reporter.js',
    edits: { '!isDeepStrictEqual(': "state.status === 'ACTIVE' && !isDeepStrictEqual(" },
    shows: /status is untrue/,
  },
  leftover: {
    file: 'server/providers/ovn/row-diff.js',
    edits: { 'kept.has(held.row.uuid) ?': 'true ?' },
    provider: 'ovn',
    shows: /OVN has a stray/,
  },
  'forged-local': {
    file: RULES,
    edits: {
      "...rules('daddr', peers, DROP),": '',
      ' goto to_tunnel`),': " goto to_tunnel`), 'oifname ipsec0 accept',",
    },
    shows: /forged local source .* arrived in host-2/,
  },
  'forged-peer': {
    file: RULES,
    edits: { "...rules('saddr', peers, DROP),": '' },
    provider: 'l3',
    shows: /peer's forged source .* still arrives in guest/,
  },
  'open-lan': {
    file: RULES,
    edits: {
      "...each(FROM_TUNNEL, 'goto decrypted'),": "$& ...rules('daddr', protected_prefixes.map(rangeOf), 'notrack'),",
    },
    provider: 'l3',
    shows: /a packet from the uplink .* arrived in guest/,
  },
  'no-internet': {
    file: RULES,
    edits: {
      "rules('daddr', peers, 'goto to_peers')": "[...$&, ...rules('saddr', protected_prefixes.map(rangeOf), DROP)]",
    },
    provider: 'l3',
    shows: /a packet for the Internet .* does not arrive/,
  },
  'one-way': {
    file: RULES,
    edits: { "permitted('inbound')": "['icmp type echo-request drop', ...$&]" },
    shows: /is ACTIVE, and drops a ping from host-2/,
  },
  'no-repair': {
    file: 'agent/gateway/resync.js',
    edits: { 'worker.check(rebuild)': 'Promise.resolve(false)' },
    only: 'table 220',
    shows: /is ACTIVE, and drops a ping from guest/,
  },
  'stays-hung': {
    file: 'linux/processes.js',
    edits: { 'process.kill(pid, name);': "if (name !== 'SIGKILL') $&" },
    only: 'charon hung for good',
    shows: /not repaired: charon hung/,
  },
  'former-host': {
    file: PIPELINE,
    edits: { 'await this.#stages.links.remove();': '' },
    provider: 'l3',
    only: 'host cut off',
    shows: /addresses has a stray/,
  },
  'cold-bird': {
    file: 'agent/routing/bird/daemon.js',
    edits: { "crashed ? ['-R'] : []": '[]' },
    only: 'bird killed|server hung',
    shows: /lost \d+ pings/,
  },
  'leftover-bird': {
    file: 'agent/routing/stage.js',
    edits: { '(sessions.length === 0 && !twin)': 'false' },
    only: 'server hung',
    shows: /the list of birds has a stray/,
  },
  'stale-backup': {
    file: WORKER,
    edits: {
      'this.#pipeline.firewall.setSpec(this.#withdrawals.running);':
        "if (this.#pipeline.haState !== 'backup' || !this.#withdrawals.running?.tunnels[1]) $&",
    },
    provider: 'l3',
    only: 'server hung',
    shows: /the firewall of .* is out of date/,
  },
};
