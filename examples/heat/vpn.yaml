heat_template_version: 2021-04-16

description: >
  A tunnel from a router's subnet to a peer. Configure the peer first: Heat fails a stack whose connection is DOWN.
  Without the plug-in in plugins/, give ipsec_policy_id, and before Heat 25 also service_id.
  See docs/horizon-and-heat.md.

parameters:
  router:
    type: string
  subnet:
    type: string
  peer_address:
    type: string
  peer_cidrs:
    type: comma_delimited_list
  psk:
    type: string
    hidden: true
  mtu:
    type: number
    default: 1500
  description:
    type: string
    default: ""
  ike_lifetime:
    type: number
    default: 3600
  ipsec_lifetime:
    type: number
    default: 3600
  ipsec_policy_id:
    type: string
    description: The id of an IPsec policy to use. By default the stack makes one.
    default: ""
  service_id:
    type: string
    description: The id of a VPN service of that router and subnet. By default the stack makes one.
    default: ""

conditions:
  makes_ipsec_policy: { equals: [{ get_param: ipsec_policy_id }, ""] }
  makes_service: { equals: [{ get_param: service_id }, ""] }

resources:
  ike_policy:
    type: OS::Neutron::IKEPolicy
    properties:
      ike_version: v2
      encryption_algorithm: aes-256
      auth_algorithm: sha256
      pfs: group14
      lifetime: { value: { get_param: ike_lifetime } }
  ipsec_policy:
    type: OS::Neutron::IPsecPolicy
    condition: makes_ipsec_policy
    properties:
      encryption_algorithm: aes-256
      auth_algorithm: sha256
      pfs: group14
      lifetime: { value: { get_param: ipsec_lifetime } }
  service:
    type: OS::Neutron::VPNService
    condition: makes_service
    properties:
      description: { get_param: description }
      router: { get_param: router }
      subnet: { get_param: subnet }
  connection:
    type: OS::Neutron::IPsecSiteConnection
    properties:
      description: { get_param: description }
      vpnservice_id: { if: [makes_service, { get_resource: service }, { get_param: service_id }] }
      ikepolicy_id: { get_resource: ike_policy }
      ipsecpolicy_id: { if: [makes_ipsec_policy, { get_resource: ipsec_policy }, { get_param: ipsec_policy_id }] }
      peer_address: { get_param: peer_address }
      peer_id: { get_param: peer_address }
      peer_cidrs: { get_param: peer_cidrs }
      psk: { get_param: psk }
      mtu: { get_param: mtu }
      dpd: { actions: restart, interval: 10, timeout: 30 }

outputs:
  connection:
    value: { get_resource: connection }
