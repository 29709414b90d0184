# Sourced after setup.sh: installs the stock clients that the tests of examples/ run.

CLIENT_PACKAGES=(python3-openstackclient python3-neutronclient)

# Debian has no OpenTofu. It goes, with its provider, into a folder of the user's cache that the tests know too.
need_clients() {
  need_packages "${CLIENT_PACKAGES[@]}"
  local home=${XDG_CACHE_HOME:-$HOME/.cache}/culvert/opentofu
  local mirror=$home/providers/registry.opentofu.org/terraform-provider-openstack
  [[ -x $home/bin/tofu && -d $mirror/openstack ]] && return
  if ! command -v micromamba >/dev/null; then
    [[ -z ${CI:-} ]] || die "CI skips no test, and there is no micromamba to install OpenTofu from conda-forge."
    say "the test of OpenTofu will be skipped: there is no micromamba to install it. See https://mamba.readthedocs.io"
    return
  fi
  say "installing OpenTofu and its OpenStack provider from conda-forge into $home"
  rm -rf "$home"
  micromamba create --quiet --yes --prefix "$home" --override-channels --channel conda-forge \
    opentofu terraform-provider-openstack >&2
  # The package files the provider under the address that it had in Terraform's registry.
  local packaged=("$home"/plugins/*/*/openstack)
  [[ -d ${packaged[0]} ]] || die "conda-forge's terraform-provider-openstack has left no provider in $home/plugins."
  mkdir -p "$mirror"
  mv "${packaged[0]}" "$mirror"
}
