# Two sites and a tunnel between them, for OpenTofu or Terraform.
# The provider takes its login from OS_CLOUD or the OS_* variables. The external network must exist.

terraform {
  required_providers {
    openstack = {
      source  = "terraform-provider-openstack/openstack"
      version = ">= 1.31"
    }
  }
}

variable "psk" {
  description = "The pre-shared key of both ends"
  type        = string
  sensitive   = true
}

variable "uplink" {
  description = "The name of the external network"
  default     = "public"
}

variable "west_cidr" {
  default = "10.1.0.0/24"
}

variable "east_cidr" {
  default = "10.2.0.0/24"
}

locals {
  sites = {
    west = { cidr = var.west_cidr, far = "east" }
    east = { cidr = var.east_cidr, far = "west" }
  }
}

data "openstack_networking_network_v2" "uplink" {
  name = var.uplink
}

resource "openstack_networking_network_v2" "site" {
  for_each = local.sites
  name     = each.key
}

resource "openstack_networking_subnet_v2" "site" {
  for_each   = local.sites
  name       = each.key
  network_id = openstack_networking_network_v2.site[each.key].id
  cidr       = each.value.cidr
}

resource "openstack_networking_router_v2" "site" {
  for_each            = local.sites
  name                = each.key
  external_network_id = data.openstack_networking_network_v2.uplink.id
}

resource "openstack_networking_router_interface_v2" "site" {
  for_each  = local.sites
  router_id = openstack_networking_router_v2.site[each.key].id
  subnet_id = openstack_networking_subnet_v2.site[each.key].id
}

resource "openstack_vpnaas_ike_policy_v2" "ike" {
  name                 = "ike"
  ike_version          = "v2"
  encryption_algorithm = "aes-256"
  auth_algorithm       = "sha256"
  pfs                  = "group14"
}

resource "openstack_vpnaas_ipsec_policy_v2" "esp" {
  name                 = "esp"
  encryption_algorithm = "aes-256"
  auth_algorithm       = "sha256"
  pfs                  = "group14"
}

resource "openstack_vpnaas_service_v2" "site" {
  for_each  = local.sites
  name      = each.key
  router_id = openstack_networking_router_v2.site[each.key].id
}

# A group's endpoints are fixed, and a group in use cannot be deleted. So a new one is made before the old one goes.
resource "openstack_vpnaas_endpoint_group_v2" "subnets" {
  for_each = local.sites
  name     = "${each.key}-subnets"
  type     = "subnet"
  # Through the interface, as a connection's subnets must be on its router.
  endpoints = [openstack_networking_router_interface_v2.site[each.key].subnet_id]

  lifecycle {
    create_before_destroy = true
  }
}

resource "openstack_vpnaas_endpoint_group_v2" "cidrs" {
  for_each  = local.sites
  name      = "${each.key}-cidrs"
  type      = "cidr"
  endpoints = [each.value.cidr]

  lifecycle {
    create_before_destroy = true
  }
}

resource "openstack_vpnaas_site_connection_v2" "site" {
  for_each          = local.sites
  name              = "${each.key}-to-${each.value.far}"
  vpnservice_id     = openstack_vpnaas_service_v2.site[each.key].id
  ikepolicy_id      = openstack_vpnaas_ike_policy_v2.ike.id
  ipsecpolicy_id    = openstack_vpnaas_ipsec_policy_v2.esp.id
  local_ep_group_id = openstack_vpnaas_endpoint_group_v2.subnets[each.key].id
  peer_ep_group_id  = openstack_vpnaas_endpoint_group_v2.cidrs[each.value.far].id
  peer_address      = openstack_vpnaas_service_v2.site[each.value.far].external_v4_ip
  peer_id           = openstack_vpnaas_service_v2.site[each.value.far].external_v4_ip
  psk               = var.psk
}

output "gateways" {
  value = { for name, service in openstack_vpnaas_service_v2.site : name => service.external_v4_ip }
}
