# Sourced after setup.sh, by the checks that use programs of the stock cloud.

UPSTREAM=scripts/stock-cloud
export UPSTREAM_STATE=${UPSTREAM_STATE:-${CULVERT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/culvert}/stock-cloud}

# need_upstream [PACKAGE...]: Culvert, built, with these Debian packages; and the stock cloud, installed.
need_upstream() {
  ((EUID == 0)) || die "this needs root."
  need_node
  need_dependencies "${RUNTIME_PACKAGES[@]}" "$@"
  need_build
  [[ -f $UPSTREAM_STATE/installed ]] && return
  say "installing stock OpenStack into $UPSTREAM_STATE; this takes some minutes"
  bash "$UPSTREAM" install >&2
}
