/** Translates the gateway port, transit network and host that stock VPNaaS has given each router with a service. */
import { versionOf } from '../../model/addresses.js';
import type { Gateway } from '../../model/connection-rules.js';
import { parseInput } from '../../model/input.js';
import { groupBy } from '../../runtime/group-by.js';
import { type NoteConversion, NotImportable, type SourceItem } from './items.js';
import { router } from './schemas.js';
import type { Snapshot, SourceRow } from './source.js';

export interface SourceRouter {
  readonly item: SourceItem<'routers'>;
  readonly projectId: string;
  /** Refuses a subnet that is not attached. */
  readonly cidrOf: (subnetId: string) => string;
  /** The addresses that a service gets, given those that it has. */
  readonly addressesFor: (service: Gateway, noteConversion: NoteConversion) => Gateway;
}

export function routersOf(snapshot: Snapshot): (row: SourceRow) => SourceRouter {
  const addressRows = groupBy(snapshot('gateway_addresses'), (row) => row.router_id);
  const subnetRows = groupBy(snapshot('attached_subnets'), (row) => row.router_id);
  return (row) => {
    const { id, addresses, subnets, ...source } = parseInput(router, {
      ...row,
      addresses: (addressRows.get(row.id) ?? []).map((each) => each.ip_address),
      subnets: subnetRows.get(row.id) ?? [],
    });
    const fields = {
      gateway_port_id: source.gw_port_id,
      transit_port_id: source.transit_port_id,
      transit_network_id: source.transit_network_id,
      // The database names an agent only by an id that OVN holds. Its host is where the gateway port is bound.
      host: source.vpn_agent_id ? source.host : null,
    };
    return {
      item: { kind: 'routers', id, status: '', fields },
      projectId: source.project_id,
      cidrOf(subnetId) {
        const subnet = subnets.find((each) => each.id === subnetId);
        if (subnet) return subnet.cidr;
        throw new NotImportable('One of its local subnets is not attached to its router.');
      },
      addressesFor({ external_v4_ip: v4, external_v6_ip: v6 }, noteConversion) {
        if (!source.gateway_id && (v4 || v6)) throw new NotImportable(BESIDE_L3_AGENT);
        const pick = (version: number, had: string | null): string | null =>
          addresses.find((each) => each === had) ?? addresses.find((each) => versionOf(each) === version) ?? null;
        const now = { external_v4_ip: pick(4, v4), external_v6_ip: pick(6, v6) };
        if (addresses.length === 0) noteConversion('It has no gateway port. Culvert makes one, with a new address.');
        else if ((v4 && v4 !== now.external_v4_ip) || (v6 && v6 !== now.external_v6_ip)) {
          noteConversion(
            "Its gateway port no longer has the address that it shows. It gets the port's; tell its peers.",
          );
        }
        return now;
      },
    };
  };
}

const BESIDE_L3_AGENT =
  "It runs on its router's own address, under neutron-l3-agent. Culvert's server works beside Neutron only on OVN.";
