/** Bugs that the checker must find: a built file, a piece of it, and what takes that piece's place. */
export const BUGS = {
  'fail-open': [
    'server/providers/ovn/settle.js',
    'connections.flatMap(',
    "connections.filter((row) => row.admin_state_up && row.status_reason !== 'authentication_failed').flatMap(",
  ],
  'lost-write': ['server/vpn/connections.js', 'row.id, changes);', 'row.id, { ...changes, mtu: row.mtu });'],
  'stale-status': ['agent/reporter.js', '!isDeepStrictEqual(', "state.status === 'ACTIVE' && !isDeepStrictEqual("],
  leftover: ['server/providers/ovn/mirror.js', 'kept.has(held.row.uuid) ?', 'true ?'],
};
