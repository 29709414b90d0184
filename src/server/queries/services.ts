import type { Db } from '../store/tables.js';

export function anyService(db: Db, routerId: string): Promise<{ id: string } | undefined> {
  return db.selectFrom('vpnservices').select('id').where('router_id', '=', routerId).limit(1).executeTakeFirst();
}
