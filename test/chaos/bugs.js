/** Bugs that the checker must find: a built file, a piece of it, and what takes that piece's place. */
export const BUGS = {
  'fail-open': [
    'server/vpn/desired-services.js',
    '.select(ENDS)',
    ".select(ENDS).where('c.admin_state_up', '=', 1).where((c) => c('c.status_reason', 'is', null).or('c.status_reason', '!=', 'authentication_failed'))",
  ],
  'lost-write': ['server/vpn/connections.js', 'row.id, changes);', 'row.id, { ...changes, mtu: row.mtu });'],
  'stale-status': ['agent/reporter.js', '!isDeepStrictEqual(', "state.status === 'ACTIVE' && !isDeepStrictEqual("],
  leftover: ['server/providers/ovn/mirror.js', 'kept.has(held.row.uuid) ?', 'true ?'],
};
