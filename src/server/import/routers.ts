/** What stock VPNaaS has made for each router that has a service. Pure. */
import { versionOf } from '../../model/addresses.js';
import type { Gateway } from '../../model/connection-rules.js';
import { parseInput } from '../../model/input.js';
import { groupBy } from '../../runtime/group-by.js';
import type { StockItem } from './items.js';
import { router } from './schemas.js';
import type { Snapshot, StockRow } from './source.js';

/** Says why a row cannot be taken. */
export class Unusable extends Error {}

/** Notes that a value is stored as something else. */
export type Convert = (text: string) => void;

export interface StockRouter {
  readonly item: StockItem<'routers'>;
  readonly projectId: string;
  /** Refuses a subnet that is not attached. */
  readonly cidrOf: (subnetId: string) => string;
  /** The addresses that a service gets, given those that it has. */
  readonly addressesFor: (service: Gateway, convert: Convert) => Gateway;
}

export function routersOf(snapshot: Snapshot): (row: StockRow) => StockRouter {
  const addressRows = groupBy(snapshot('gateway_addresses'), (row) => row.router_id);
  const subnetRows = groupBy(snapshot('attached_subnets'), (row) => row.router_id);
  return (row) => {
    const { id, addresses, subnets, ...stock } = parseInput(router, {
      ...row,
      addresses: (addressRows.get(row.id) ?? []).map((each) => each.ip_address),
      subnets: subnetRows.get(row.id) ?? [],
    });
    const fields = {
      gateway_port_id: stock.gw_port_id,
      transit_port_id: stock.transit_port_id,
      transit_network_id: stock.transit_network_id,
      // The database names an agent only by an id that OVN holds. Its host is where the gateway port is bound.
      host: stock.vpn_agent_id ? stock.host : null,
    };
    return {
      item: { kind: 'routers', id, status: '', fields },
      projectId: stock.project_id,
      cidrOf(subnetId) {
        const subnet = subnets.find((each) => each.id === subnetId);
        if (subnet) return subnet.cidr;
        throw new Unusable('One of its local subnets is not attached to its router.');
      },
      addressesFor({ external_v4_ip: v4, external_v6_ip: v6 }, convert) {
        if (!stock.gateway_id && (v4 || v6)) throw new Unusable(BESIDE_L3_AGENT);
        const pick = (version: number, had: string | null): string | null =>
          addresses.find((each) => each === had) ?? addresses.find((each) => versionOf(each) === version) ?? null;
        const now = { external_v4_ip: pick(4, v4), external_v6_ip: pick(6, v6) };
        if (addresses.length === 0) convert('It has no gateway port. Culvert makes one, with a new address.');
        else if ((v4 && v4 !== now.external_v4_ip) || (v6 && v6 !== now.external_v6_ip)) {
          convert("Its gateway port no longer has the address that it shows. It gets the port's; tell its peers.");
        }
        return now;
      },
    };
  };
}

const BESIDE_L3_AGENT =
  "It runs on its router's own address, under neutron-l3-agent. Culvert's server works beside Neutron only on OVN.";
