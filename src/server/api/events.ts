/** The route of the events feed. */
import { z } from 'zod';
import { type EventPage, type EventView, eventPage, MAX_WAIT_SECONDS } from '../../model/events.js';
import { integer } from '../../model/fields.js';
import { parseInput } from '../../model/input.js';
import type { EventFeed } from '../events/feed.js';
import { SOURCES } from '../resources/sources.js';
import type { Tables } from '../store/tables.js';
import type { Route } from './route.js';

const parameters = { after: integer(0, Number.MAX_SAFE_INTEGER), wait: integer(0, MAX_WAIT_SECONDS) };
const querySchema = z.object(parameters).partial();

/** What a project is charged for a page, and for each event in it. They were read outside its turn. */
const [READ_MS, EVENT_MS] = [0.2, 0.01];

export function eventRoutes(feed: EventFeed): Route[] {
  return [
    {
      path: '/vpn/events',
      resource: 'event',
      coalesce: () => feed.coalesce(),
      longPoll: true,
      GET: {
        action: 'list_vpn_events',
        summary: 'List the changes after a sequence number, or wait for one',
        query: parameters,
        answer: eventPage,
        async run({ caller, query, isAbandoned, inTurn }): Promise<EventPage> {
          const { after, wait = 0 } = parseInput(querySchema, Object.fromEntries(query));
          const { events, last } = await feed.read({ caller, after, waitMs: wait * 1000, isAbandoned });
          const answer = async (): Promise<EventPage> => ({ events: events.map(viewOf), last_sequence: last });
          // A reader that has waited for nothing has cost next to nothing.
          return wait > 0 && events.length === 0 ? answer() : inTurn(answer, READ_MS + events.length * EVENT_MS);
        },
      },
    },
  ];
}

function viewOf(event: Tables['events']): EventView {
  const { sequence, project_id, resource_table, resource_id, name, action } = event;
  const { status, status_reason, status_detail } = event;
  return {
    sequence,
    time: new Date(event.created_at).toISOString(),
    project_id,
    resource_type: SOURCES[resource_table].resource.singular,
    resource_id,
    name,
    action,
    ...(status !== null && { status }),
    ...(status !== null && resource_table === 'ipsec_site_connections' && { status_reason, status_detail }),
  };
}
