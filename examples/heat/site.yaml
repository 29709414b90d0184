heat_template_version: 2021-04-16

description: A network behind a router, for vpn.yaml to connect.

parameters:
  uplink:
    type: string
    description: The external network.
    default: public
  cidr:
    type: string
    default: 10.1.0.0/24

resources:
  network:
    type: OS::Neutron::Net
  subnet:
    type: OS::Neutron::Subnet
    properties:
      network: { get_resource: network }
      cidr: { get_param: cidr }
  router:
    type: OS::Neutron::Router
    properties:
      external_gateway_info:
        network: { get_param: uplink }
  interface:
    type: OS::Neutron::RouterInterface
    properties:
      router: { get_resource: router }
      subnet: { get_resource: subnet }

outputs:
  router:
    value: { get_resource: router }
  subnet:
    value: { get_resource: subnet }
