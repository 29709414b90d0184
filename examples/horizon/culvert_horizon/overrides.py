"""Repairs two of Horizon's forms for a cloud that has no compute service and no port security.

Put this folder on Horizon's Python path, and set HORIZON_CONFIG['customization_module'] = 'culvert_horizon.overrides'.
"""
from openstack_dashboard.dashboards.identity.projects.workflows import NetworkQuotaAction
from openstack_dashboard.dashboards.project.networks.ports.workflows import UpdatePort

# "Modify Quotas" offers the network's quotas only if the catalog has a compute service.
NetworkQuotaAction.permissions = tuple(
    each for each in NetworkQuotaAction.permissions if each != 'openstack.services.compute')

# "Edit Port" drops an unchanged port_security_enabled from its request, and fails if the form had no such field.
if hasattr(UpdatePort, '_port_security_unchanged'):
    is_unchanged = UpdatePort._port_security_unchanged
    UpdatePort._port_security_unchanged = lambda self, request, port_id, params: (
        'port_security_enabled' in params and is_unchanged(self, request, port_id, params))
