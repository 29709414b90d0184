/** Which routers should go where, when an operator empties a host or evens out the load. */

export interface Station {
  readonly id: string;
  readonly host: string;
  readonly alive: boolean;
  /** Alive and enabled. */
  readonly available: boolean;
  readonly routerIds: readonly string[];
}

export interface Move {
  readonly routerId: string;
  readonly from: Station;
  readonly to: Station;
}

interface Load {
  readonly station: Station;
  readonly routerIds: Set<string>;
}

/** `stranded` are the routers that no other host can take; an HA router needs two different ones. */
export function planDrain(stations: readonly Station[], from: Station): { moves: Move[]; stranded: string[] } {
  const loads = loadsOf(stations.filter(({ id }) => id !== from.id));
  const moves: Move[] = [];
  const stranded: string[] = [];
  for (const routerId of from.routerIds) {
    const target = lightestFirst(loads).find(({ routerIds }) => !routerIds.has(routerId));
    target?.routerIds.add(routerId);
    if (target) moves.push({ routerId, from, to: target.station });
    else stranded.push(routerId);
  }
  return { moves, stranded };
}

/** The fewest moves after which no available host has two routers more than another. */
export function planRebalance(stations: readonly Station[]): Move[] {
  const loads = loadsOf(stations);
  const moves: Move[] = [];
  for (;;) {
    const [lightest, heaviest] = [lightestFirst(loads)[0], lightestFirst(loads).at(-1)];
    if (!lightest || !heaviest || heaviest.routerIds.size - lightest.routerIds.size < 2) return moves;
    const routerId = [...heaviest.routerIds].find((id) => !lightest.routerIds.has(id)) ?? '';
    heaviest.routerIds.delete(routerId);
    lightest.routerIds.add(routerId);
    moves.push({ routerId, from: heaviest.station, to: lightest.station });
  }
}

function loadsOf(stations: readonly Station[]): Load[] {
  return stations
    .filter(({ available }) => available)
    .map((station) => ({ station, routerIds: new Set(station.routerIds) }));
}

function lightestFirst(loads: readonly Load[]): Load[] {
  return loads.toSorted((a, b) => a.routerIds.size - b.routerIds.size);
}
