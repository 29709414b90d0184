#!/usr/bin/env bash
# Two sites and a tunnel between them, with the openstack CLI. It takes its login from OS_CLOUD or the OS_* variables.
#
#   two-sites.sh STEP...
#     uplink   as an admin, once: the external network, on the physical network "public"
#     create   the sites west (10.1.0.0/24) and east (10.2.0.0/24), connected
#     show     what there is
#     change   a connection's MTU, and some descriptions
#     delete   all that create made
#
# To try it: culvert lab -- examples/two-sites.sh uplink create show change delete
set -euo pipefail

UPLINK=${UPLINK:-public}
declare -A CIDR=([west]=10.1.0.0/24 [east]=10.2.0.0/24) FAR=([west]=east [east]=west)

# The answer to a create is a table of every field, the key included.
quietly() { openstack "$@" >/dev/null; }

uplink() {
  quietly network create "$UPLINK" --external --provider-network-type flat --provider-physical-network public
  quietly subnet create "$UPLINK" --network "$UPLINK" --subnet-range 198.51.100.0/24 --no-dhcp
}

create() {
  local site far key
  local -A address
  quietly vpn ike policy create ike --ike-version v2 --encryption-algorithm aes-256 --auth-algorithm sha256 --pfs group14
  quietly vpn ipsec policy create esp --encryption-algorithm aes-256 --auth-algorithm sha256 --pfs group14
  # A policy can be changed only while no connection uses it.
  openstack vpn ike policy set ike --lifetime value=14400
  openstack vpn ipsec policy set esp --lifetime value=1800

  for site in west east; do
    quietly network create "$site"
    quietly subnet create "$site" --network "$site" --subnet-range "${CIDR[$site]}"
    quietly router create "$site" --external-gateway "$UPLINK"
    openstack router add subnet "$site" "$site"
    address[$site]=$(openstack vpn service create "$site" --router "$site" -f value -c external_v4_ip)
    # A site is a subnet to itself, and a CIDR to its peer.
    quietly vpn endpoint group create "$site-subnets" --type subnet --value "$site"
    quietly vpn endpoint group create "$site-cidrs" --type cidr --value "${CIDR[$site]}"
  done

  key=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
  for site in west east; do
    far=${FAR[$site]}
    quietly vpn ipsec site connection create "$site-to-$far" --vpnservice "$site" --ikepolicy ike --ipsecpolicy esp \
      --local-endpoint-group "$site-subnets" --peer-endpoint-group "$far-cidrs" \
      --peer-address "${address[$far]}" --peer-id "${address[$far]}" --psk "$key" --dpd action=restart
  done
}

show() {
  openstack vpn ike policy list
  openstack vpn ike policy show ike
  openstack vpn ipsec policy list
  openstack vpn ipsec policy show esp
  openstack vpn endpoint group list
  openstack vpn endpoint group show west-subnets
  openstack vpn service list
  openstack vpn service show west
  openstack vpn ipsec site connection list
  openstack vpn ipsec site connection show west-to-east -c Name -c Status -c 'Peer Address'
}

change() {
  openstack vpn endpoint group set west-subnets --description 'The offices'
  openstack vpn service set west --description 'Head office'
  openstack vpn ipsec site connection set west-to-east --mtu 1400
}

delete() {
  local site
  openstack vpn ipsec site connection delete west-to-east east-to-west
  openstack vpn service delete west east
  openstack vpn endpoint group delete {west,east}-{subnets,cidrs}
  openstack vpn ike policy delete ike
  openstack vpn ipsec policy delete esp
  for site in west east; do openstack router remove subnet "$site" "$site"; done
  openstack router delete west east
  openstack network delete west east
}

usage() {
  sed -n '2,/^set /s/^# \?//p' "$0" >&2
  exit 2
}

(($# > 0)) || usage
for step; do [[ $step =~ ^(uplink|create|show|change|delete)$ ]] || usage; done
for step; do "$step"; done
