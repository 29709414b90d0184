# Sourced after setup.sh, by the checks against stock OpenStack. upstream.sh is kept beside the checkout, not in it.

UPSTREAM=${CULVERT_UPSTREAM:-../shared/upstream}/upstream.sh
UPSTREAM_STATE=${UPSTREAM_STATE:-/var/tmp/peer}

# need_upstream [PACKAGE...]: Culvert, built, with these Debian packages; and the stock cloud, installed.
need_upstream() {
  ((EUID == 0)) || die "this needs root."
  [[ -f $UPSTREAM ]] || die "there is no $UPSTREAM. Set CULVERT_UPSTREAM to the folder that has it."
  need_node
  need_dependencies "${RUNTIME_PACKAGES[@]}" "$@"
  need_build
  [[ -f $UPSTREAM_STATE/installed ]] && return
  say "installing stock OpenStack into $UPSTREAM_STATE; this takes some minutes"
  bash "$UPSTREAM" install >&2
}
