# Sourced after setup.sh: builds a released commit from the repository's history, for the tests of upgrading.

export CULVERT_CACHE=${CULVERT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/culvert}

RELEASE=4ea39d6

sqlite_version_in() { node -p 'require(process.argv[1]).version' "$1/node_modules/better-sqlite3/package.json" 2>/dev/null; }

# Call it after need_dependencies. The release gets the libraries of its own lock file, whatever ours has become.
need_release() {
  local target=$CULVERT_CACHE/release-$RELEASE stamp draft binding=node_modules/better-sqlite3/build/Release/better_sqlite3.node
  # The SQLite binding is built for one version of Node.
  stamp=$(node -p process.versions.modules)
  [[ ! -f $target/.culvert-stamp || $(<"$target/.culvert-stamp") != "$stamp" ]] || return 0

  need_packages git
  git cat-file -e "$RELEASE^{commit}" 2>/dev/null ||
    die "the tests of upgrading need commit $RELEASE. Use a git clone; if it is shallow, run: git fetch --unshallow"
  say "building the release $RELEASE in $CULVERT_CACHE"
  mkdir -p "$CULVERT_CACHE"
  draft=$(mktemp -d "$CULVERT_CACHE/draft.XXXXXX")
  git archive "$RELEASE" | tar -x -C "$draft"
  (cd "$draft" && npm ci --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error >&2)
  if [[ -f $binding && $(sqlite_version_in "$PWD") == "$(sqlite_version_in "$draft")" ]]; then
    install -D "$binding" "$draft/$binding"
  else
    need_packages python3 make g++
    (cd "$draft" && npm rebuild better-sqlite3 >&2)
  fi
  (cd "$draft" && npm run --silent build >&2)
  echo "$stamp" >"$draft/.culvert-stamp"
  rm -rf "$target"
  mv "$draft" "$target"
}
