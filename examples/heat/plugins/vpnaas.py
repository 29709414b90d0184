"""A plug-in for heat-engine that lets one stack make and change a whole VPN.

Name this folder in heat.conf's plugin_dirs, and restart the engine. Templates stay as they are.
"""
import copy

from heat.engine import constraints
from heat.engine.resources.openstack.neutron import vpnservice


def amended(schemas, names, **changes):
    """A copy of a resource's properties, with changes to the named ones."""
    schemas = dict(schemas)
    for name in names:
        schemas[name] = copy.copy(schemas[name])
        vars(schemas[name]).update(changes)
    return schemas


def replaced_on_change(policy):
    """A policy's properties, none of them changed in place: the API refuses that while a connection uses it."""
    return amended(policy.properties_schema, policy.PROPERTIES, update_allowed=False)


class IKEPolicy(vpnservice.IKEPolicy):
    """An IKE policy that can be changed while it is in use, by replacing it."""

    properties_schema = replaced_on_change(vpnservice.IKEPolicy)


class IPsecPolicy(vpnservice.IPsecPolicy):
    """An IPsec policy that may use SHA-2, where Heat's own allows only SHA-1."""

    properties_schema = amended(
        replaced_on_change(vpnservice.IPsecPolicy), ['auth_algorithm'],
        constraints=[constraints.AllowedValues(['sha1', 'sha256', 'sha384', 'sha512'])])


class VPNService(vpnservice.VPNService):
    """A VPN service that is complete while pending, which it is until it has a connection."""

    def check_create_complete(self, data):
        return self._show_resource()['status'] == 'PENDING_CREATE' or super().check_create_complete(data)


class IPsecSiteConnection(vpnservice.IPsecSiteConnection):
    """A connection that is changed in place. A replacement with another key or peer cannot come up beside it."""

    properties_schema = amended(
        vpnservice.IPsecSiteConnection.properties_schema,
        ['peer_address', 'peer_id', 'peer_cidrs', 'psk', 'mtu', 'dpd', 'initiator'],
        update_allowed=True)


def resource_mapping():
    resources = IKEPolicy, IPsecPolicy, VPNService, IPsecSiteConnection
    return {f'OS::Neutron::{each.__name__}': each for each in resources}
