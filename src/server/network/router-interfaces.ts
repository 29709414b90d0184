import { overlaps, rangeOf } from '../../model/addresses.js';
import { requireOwner } from '../../model/caller.js';
import { ApiError } from '../../model/errors.js';
import { type InterfaceRequest, ROUTER_INTERFACE } from '../../model/network.js';
import { isHostOf } from '../../model/subnet-rules.js';
import {
  type AddressedPort,
  allPorts,
  type FixedIp,
  loadRouterPorts,
  type RouterPorts,
} from '../queries/router-ports.js';
import { lockVisible, type Request } from '../resources/collection.js';
import { PORTS, SUBNETS } from '../resources/sources.js';
import { updateRow } from '../store/rows.js';
import type { Row } from '../store/tables.js';
import { checkSubnetDetachable, checkTransitKept } from './in-use.js';
import { assignAddresses, createPort, deletePort } from './ipam.js';
import { checkRoutesStillReachable } from './router-routes.js';
import { checkKeepsHosts } from './vlan-hosts.js';

type Router = Row<'routers'>;

export async function addInterface(request: Request, router: Router, wanted: InterfaceRequest): Promise<object> {
  const { subnet_id, port_id } = wanted;
  await request.touchRouter(router.id);
  if (subnet_id && port_id) throw new ApiError('BadRequest', 'Give subnet_id or port_id, not both.');
  const id = subnet_id
    ? await attachSubnet(request, router, subnet_id)
    : await attachPort(request, router, port_id ?? neither());
  const ports = await loadRouterPorts(request.db, router.id);
  checkSubnetsDistinct(ports);
  const port = ports.interfaces.find((each) => each.id === id);
  if (!port?.addresses.length)
    throw new ApiError('BadRequest', `Port ${id} has no address, so it cannot be an interface.`);
  await checkKeepsHosts(request, router.id);
  return describe(router, port, port.addresses);
}

export async function removeInterface(request: Request, router: Router, wanted: InterfaceRequest): Promise<object> {
  const { db } = request;
  await request.touchRouter(router.id);
  const port = findInterface(await loadRouterPorts(db, router.id), wanted);
  checkTransitKept(router, port.network_id);
  const leaving = port.addresses.filter((each) => wanted.port_id || each.subnet_id === wanted.subnet_id);
  for (const { subnet_id } of leaving) await checkSubnetDetachable(db, router.id, subnet_id);
  const staying = port.addresses.filter((each) => !leaving.includes(each));
  if (staying.length > 0) await assignAddresses(request, port, staying);
  else await deletePort(request, port.id);
  checkRoutesStillReachable(router, await loadRouterPorts(db, router.id));
  return describe(router, port, leaving);
}

/** A router cannot tell two of its links apart if their subnets overlap. */
export function checkSubnetsDistinct(ports: RouterPorts): void {
  const links = allPorts(ports).flatMap((port) =>
    port.addresses.map(({ cidr }) => ({ port, cidr, range: rangeOf(cidr) })),
  );
  for (const link of links) {
    const overlapping = links.find((other) => other.port !== link.port && overlaps(other.range, link.range));
    if (overlapping) {
      throw new ApiError(
        'BadRequest',
        `Router ${ports.routerId} cannot be on both ${link.cidr} and ${overlapping.cidr}: they overlap.`,
      );
    }
  }
}

async function attachSubnet(request: Request, router: Router, subnetId: string): Promise<string> {
  const subnet = await lockVisible(request, SUBNETS, subnetId);
  requireOwner(request.caller, subnet, 'give the gateway address of a subnet to a router');
  const { interfaces } = await loadRouterPorts(request.db, router.id);
  if (interfaces.some((port) => port.addresses.some((each) => each.subnet_id === subnet.id))) {
    throw new ApiError('BadRequest', `Router ${router.id} already has a port on subnet ${subnet.id}.`);
  }
  if (!subnet.gateway_ip || !isHostOf(subnet.cidr, subnet.gateway_ip)) {
    throw new ApiError('BadRequest', `Subnet ${subnet.id} has no gateway_ip within its cidr; attach a port instead.`);
  }
  const port = await createPort(
    request,
    {
      project_id: router.project_id,
      network_id: subnet.network_id,
      device_id: router.id,
      device_owner: ROUTER_INTERFACE,
      status: 'ACTIVE',
    },
    [{ subnet_id: subnet.id, ip_address: subnet.gateway_ip }],
  );
  return port.id;
}

async function attachPort(request: Request, router: Router, portId: string): Promise<string> {
  const port = await lockVisible(request, PORTS, portId);
  requireOwner(request.caller, port, 'attach a port to a router');
  await request.lock('networks', port.network_id);
  if (port.device_id) throw new ApiError('PortInUse', `Port ${port.id} already belongs to a device.`);
  await updateRow(request.db, 'ports', port.id, {
    device_id: router.id,
    device_owner: ROUTER_INTERFACE,
    status: port.admin_state_up ? 'ACTIVE' : 'DOWN',
  });
  return port.id;
}

function findInterface({ routerId, interfaces }: RouterPorts, { subnet_id, port_id }: InterfaceRequest): AddressedPort {
  const onSubnet = (port: AddressedPort): boolean => port.addresses.some((each) => each.subnet_id === subnet_id);
  if (port_id) {
    const port = interfaces.find((each) => each.id === port_id);
    if (!port) throw new ApiError('RouterInterfaceNotFound', `Router ${routerId} has no interface ${port_id}.`);
    if (!subnet_id || onSubnet(port)) return port;
    throw new ApiError('SubnetMismatchForPort', `Port ${port_id} is not on subnet ${subnet_id}.`);
  }
  const port = subnet_id ? interfaces.find(onSubnet) : neither();
  if (port) return port;
  throw new ApiError('RouterInterfaceNotFoundForSubnet', `Router ${routerId} has no interface on subnet ${subnet_id}.`);
}

function neither(): never {
  throw new ApiError('BadRequest', 'Give subnet_id or port_id.');
}

function describe(router: Router, port: AddressedPort, addresses: readonly FixedIp[]): object {
  const subnet_ids = addresses.map((each) => each.subnet_id);
  return {
    id: router.id,
    project_id: port.project_id,
    tenant_id: port.project_id,
    port_id: port.id,
    network_id: port.network_id,
    subnet_id: subnet_ids[0],
    subnet_ids,
  };
}
