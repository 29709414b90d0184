"""A plug-in for heat-engine that widens three of Heat's VPN resources.

Name this folder in heat.conf's plugin_dirs, and restart the engine. Templates stay as they are.
"""
import copy

from heat.engine import constraints
from heat.engine.resources.openstack.neutron import vpnservice


def amended(resource, names, **changes):
    """The resource's properties, with changes to the named ones."""
    schemas = dict(resource.properties_schema)
    for name in names:
        schemas[name] = copy.copy(schemas[name])
        vars(schemas[name]).update(changes)
    return schemas


class IPsecPolicy(vpnservice.IPsecPolicy):
    """An IPsec policy that may use SHA-2, where Heat's own allows only SHA-1."""

    properties_schema = amended(
        vpnservice.IPsecPolicy, ['auth_algorithm'],
        constraints=[constraints.AllowedValues(['sha1', 'sha256', 'sha384', 'sha512'])])


class VPNService(vpnservice.VPNService):
    """A VPN service that is complete while pending, which it is until it has a connection."""

    def check_create_complete(self, data):
        return self._show_resource()['status'] == 'PENDING_CREATE' or super().check_create_complete(data)


class IPsecSiteConnection(vpnservice.IPsecSiteConnection):
    """A connection that is changed in place, where Heat's own is replaced."""

    properties_schema = amended(
        vpnservice.IPsecSiteConnection,
        ['peer_address', 'peer_id', 'peer_cidrs', 'psk', 'mtu', 'dpd', 'initiator'],
        update_allowed=True)


def resource_mapping():
    return {f'OS::Neutron::{each.__name__}': each for each in (IPsecPolicy, VPNService, IPsecSiteConnection)}
