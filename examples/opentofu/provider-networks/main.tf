# An untagged uplink and a VLAN for each customer's LAN, on one physical network. It needs an admin's login.

terraform {
  required_providers {
    openstack = {
      source  = "terraform-provider-openstack/openstack"
      version = ">= 1.31"
    }
  }
}

variable "physical_network" {
  description = "A name in the hosts' bridge mappings"
  default     = "public"
}

variable "vlans" {
  description = "The VLAN of each customer"
  default     = { acme = 101, globex = 102 }
}

resource "openstack_networking_network_v2" "uplink" {
  name     = "public"
  external = true

  segments {
    network_type     = "flat"
    physical_network = var.physical_network
  }
}

resource "openstack_networking_network_v2" "lan" {
  for_each = var.vlans
  name     = each.key

  segments {
    network_type     = "vlan"
    physical_network = var.physical_network
    segmentation_id  = each.value
  }
}
