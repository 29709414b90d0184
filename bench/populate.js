// Fills a lab's database with copies of one site that was made through the API, far faster than the API would.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createConnection } from 'mysql2/promise';
import { Sealer } from '../dist/runtime/sealer.js';

/** In an order that foreign keys allow. */
const TABLES = [
  ...['networks', 'subnets', 'ports', 'ip_allocations', 'routers', 'placements'],
  ...['ikepolicies', 'ipsecpolicies', 'endpoint_groups', 'endpoints', 'vpnservices', 'ipsec_site_connections'],
];
const AT_ONCE = 500;

/**
 * The site is all that the database holds besides the network `externalId`, which must be 198.18.0.0/15. Gives the
 * function that adds the copies numbered `from` up to `to`, each in a project of its own and with its tunnels up.
 */
export async function copierOf(lab, externalId, site, hostOf) {
  const connect = () => createConnection(lab.mariadb.url);
  const keyFile = join(lab.stateDir, 'psk.key');
  const sealer = new Sealer(readFileSync(keyFile, 'utf8'), keyFile);
  const reader = await connect();
  const model = {};
  for (const table of TABLES) {
    const [rows] = await reader.query(`select * from ${table}`);
    model[table] = rows.filter(
      (row) => row.id !== externalId && !(table === 'subnets' && row.network_id === externalId),
    );
  }
  await reader.end();
  const ownIds = Object.values(model).flatMap((rows) => rows.flatMap(({ id }) => id ?? []));

  const copy = (number) => {
    const address = `198.19.${number >> 7}.${1 + (number & 127)}`;
    const swaps = new Map([...ownIds.map((id) => [id, randomUUID()]), [site.service.external_v4_ip, address]]);
    const particular = {
      project_id: () => `project-${number}`,
      host: () => hostOf(number),
      mac_address: () => `fa:16:3d${number.toString(16).padStart(6, '0').replace(/../g, ':$&')}`,
      sealed_psk: (row) => sealer.seal(swaps.get(row.id), 'a key'),
      status: () => 'ACTIVE',
      status_reason: () => null,
      status_detail: () => null,
    };
    return (row) =>
      Object.entries(row).map(([column, value]) =>
        particular[column] ? particular[column](row) : (swaps.get(value) ?? value),
      );
  };

  return async (from, to) => {
    const writer = await connect();
    for (let start = from; start < to; start += AT_ONCE) {
      const copies = Array.from({ length: Math.min(AT_ONCE, to - start) }, (_, index) => copy(start + index));
      await writer.beginTransaction();
      for (const [table, rows] of Object.entries(model))
        await writer.query(`insert into ${table} values ?`, [copies.flatMap((each) => rows.map(each))]);
      await writer.commit();
    }
    await writer.end();
  };
}
