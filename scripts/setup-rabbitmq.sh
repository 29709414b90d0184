# Sourced after setup.sh: gets RabbitMQ 4, which Debian 12 does not have.

export CULVERT_CACHE=${CULVERT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/culvert}

# From then on, the brokers of the lab and of the tests are this build.
need_rabbitmq_4() {
  export CULVERT_LAB_RABBITMQ=$CULVERT_CACHE/rabbitmq-4
  [[ ! -e $CULVERT_LAB_RABBITMQ/complete ]] || return 0
  command -v micromamba >/dev/null ||
    die "there is no micromamba to install RabbitMQ 4 from conda-forge. See https://mamba.readthedocs.io"
  say "installing RabbitMQ 4 from conda-forge into $CULVERT_LAB_RABBITMQ"
  rm -rf "$CULVERT_LAB_RABBITMQ"
  micromamba create --quiet --yes --prefix "$CULVERT_LAB_RABBITMQ" --override-channels --channel conda-forge \
    'rabbitmq-server=4' >&2
  : >"$CULVERT_LAB_RABBITMQ/complete"
}
