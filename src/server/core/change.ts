/** One transaction, and all that follows from it. */

import { loadPlacements } from '../queries/placements.js';
import { followObstacles } from '../status/obstacles.js';
import { followPlacement } from '../status/status.js';
import { Conflict } from '../store/failures.js';
import { raiseRevision } from '../store/rows.js';
import type { Db } from '../store/tables.js';
import type { ServerContext } from './context.js';
import { type Hint } from './context.js';
import { rememberHints, sendHints } from './hints.js';
import type { Change } from './context.js';
import type { Marked } from './context.js';



export async function applyChange<T>(context: ServerContext, work: (change: Change) => Promise<T>): Promise<T> {
  const { result, effects } = await context.store.write(async (db) => {
    const { change, finish } = begin(context, db);
    const result = await work(change);
    return { result, effects: await finish() };
  });
  for (const effect of effects) effect();
  return result;
}

/** For a client's request, whose answer should find the routers that it changed as it left them, in any core. */
export async function applyRequest<T>(context: ServerContext, work: (change: Change) => Promise<T>): Promise<T> {
  const { result, routers } = await applyChange(context, async (change) => ({
    result: await work(change),
    routers: change.routers,
  }));
  await catchUp(context, routers);
  return result;
}

/** What fails here is finished later, as are the many routers of an agent that is removed. */
export async function catchUp({ core }: ServerContext, routers: ReadonlySet<string>): Promise<void> {
  for (const id of routers.size === 1 ? routers : []) await core?.catchUp(id);
}

function begin(context: ServerContext, db: Db): { change: Change; finish: () => Promise<(() => void)[]> } {
  const claimed = new Set<string>();
  const marked = new Map<string, Marked>();
  const touched = new Set<string>();
  const routers = new Set<string>();
  const hints = new Map<string, Hint>();
  const effects: (() => void)[] = [];

  const change: Change = {
    context,
    db,
    async claim(table, id) {
      if (claimed.has(`${table} ${id}`)) return;
      // The row was there a moment ago. The next attempt will find it gone, and say so in the right words.
      if (!(await raiseRevision(db, table, id))) throw new Conflict(`${table} lost ${id}.`);
      claimed.add(`${table} ${id}`);
      change.mark(table, id);
    },
    mark: (table, id) => void marked.set(`${table} ${id}`, { table, id }),
    async touchRouter(routerId) {
      await change.claim('routers', routerId);
      touched.add(routerId);
      routers.add(routerId);
    },
    routers,
    hint: (hint) => void hints.set(`${hint.host} ${hint.routerId}`, hint),
    async settle() {
      // A set's iterator also visits what is added on the way.
      for (const routerId of touched) {
        const concernsHosts = await context.provider.settle(change, routerId);
        const placements = await loadPlacements(db, routerId);
        await followPlacement(change, routerId, placements);
        await followObstacles(change, routerId);
        for (const { host, revision } of concernsHosts ? placements : [])
          if (host) change.hint({ host, routerId, revision });
        touched.delete(routerId);
      }
    },
    afterCommit: (effect) => void effects.push(effect),
  };

  const finish = async (): Promise<(() => void)[]> => {
    await change.settle();
    const publish = await context.provider.record(change, [...marked.values()]);
    await rememberHints(change, [...hints.values()]);
    return [publish, () => sendHints(context, [...hints.values()]), ...effects];
  };
  return { change, finish };
}
