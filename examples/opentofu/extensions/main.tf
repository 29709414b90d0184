# Culvert's own fields, with the unchanged OpenStack provider: a branch on a changing address, whose subnet is the same
# as the local one. The VPN service must exist.
#
# The provider accepts value_specs on its VPN resources, but does not send them. So a provisioner does, as soon as each
# resource is there. The provider replaces a resource whose value_specs change, and the provisioner then runs again.

terraform {
  required_providers {
    openstack = {
      source  = "terraform-provider-openstack/openstack"
      version = ">= 1.31"
    }
  }
}

variable "api_url" {
  description = "The network endpoint, such as http://127.0.0.1:9696"
  type        = string
}

variable "token" {
  description = "For the provisioners, as from: openstack token issue -f value -c id"
  type        = string
  sensitive   = true
}

variable "service_id" {
  description = "A VPN service without a subnet_id"
  type        = string
}

variable "subnet_id" {
  description = "A subnet of the service's router, with the CIDR below"
  type        = string
}

variable "cidr" {
  description = "The /24 that both sites use"
  default     = "10.1.0.0/24"
}

variable "psk" {
  type      = string
  sensitive = true
}

variable "next_psk" {
  description = "A second key that the branch may have; empty for none"
  default     = ""
  sensitive   = true
}

locals {
  # Neither the token nor a key gets onto a command line.
  put = <<-EOT
    printf %s "$BODY" | curl --silent --show-error --fail-with-body --request PUT --data-binary @- \
      --header 'Content-Type: application/json' --header @<(printf 'X-Auth-Token: %s' "$TOKEN") "$URL"
  EOT
}

resource "openstack_vpnaas_ike_policy_v2" "branch" {
  name                 = "branch"
  ike_version          = "v2"
  encryption_algorithm = "aes-256"
  auth_algorithm       = "sha256"
  pfs                  = "group14"

  value_specs = {
    extra_encryption_algorithms = "aes-256-gcm-16,aes-128"
    extra_auth_algorithms       = "sha384"
    extra_pfs                   = "group19,group20"
  }

  provisioner "local-exec" {
    interpreter = ["bash", "-c"]
    command     = local.put
    environment = {
      TOKEN = var.token
      URL   = "${var.api_url}/v2.0/vpn/ikepolicies/${self.id}"
      BODY  = jsonencode({ ikepolicy = self.value_specs })
    }
  }
}

# The provider has no value none for the argument pfs. Without the argument, it accepts whatever the server has.
resource "openstack_vpnaas_ipsec_policy_v2" "branch" {
  name                 = "branch"
  encryption_algorithm = "aes-256"
  auth_algorithm       = "sha256"

  value_specs = {
    extra_encryption_algorithms = "aes-256-gcm-16"
    pfs                         = "none"
    extra_pfs                   = "group14"
  }

  provisioner "local-exec" {
    interpreter = ["bash", "-c"]
    command     = local.put
    environment = {
      TOKEN = var.token
      URL   = "${var.api_url}/v2.0/vpn/ipsecpolicies/${self.id}"
      BODY  = jsonencode({ ipsecpolicy = self.value_specs })
    }
  }
}

resource "openstack_vpnaas_endpoint_group_v2" "local" {
  name      = "branch-local"
  type      = "subnet"
  endpoints = [var.subnet_id]
}

resource "openstack_vpnaas_endpoint_group_v2" "peer" {
  name      = "branch-peer"
  type      = "cidr"
  endpoints = [var.cidr]
}

resource "openstack_vpnaas_site_connection_v2" "branch" {
  name              = "branch"
  vpnservice_id     = var.service_id
  ikepolicy_id      = openstack_vpnaas_ike_policy_v2.branch.id
  ipsecpolicy_id    = openstack_vpnaas_ipsec_policy_v2.branch.id
  local_ep_group_id = openstack_vpnaas_endpoint_group_v2.local.id
  peer_ep_group_id  = openstack_vpnaas_endpoint_group_v2.peer.id
  peer_address      = "%any"
  peer_id           = "branch.example.org"
  initiator         = "response-only"
  psk               = var.psk

  value_specs = {
    next_psk          = var.next_psk
    local_nat         = "${var.cidr}=172.16.1.0/24"
    peer_nat          = "${var.cidr}=172.16.2.0/24"
    extra_local_cidrs = "0.0.0.0/0"
    priority          = "10"
  }

  provisioner "local-exec" {
    interpreter = ["bash", "-c"]
    command     = local.put
    environment = {
      TOKEN = var.token
      URL   = "${var.api_url}/v2.0/vpn/ipsec-site-connections/${self.id}"
      BODY  = jsonencode({ ipsec_site_connection = self.value_specs })
    }
  }
}
