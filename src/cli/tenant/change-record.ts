/**
 * Records what a command has created or changed, and has not undone yet.
 *
 * A request that is over the project's rate limit is retried for a minute, so undoing six of them can take six. The
 * user may well kill the command in that time, and must know beforehand what would stay.
 */
import { z } from 'zod';
import type { Client } from '../../client/api-client.js';
import type { Requester } from '../../client/parts.js';

const createdResource = z.object({ id: z.string() });

export class ChangeRecord {
  readonly #api: Client;
  readonly #entries = new Set<string>();
  #undoing = false;

  constructor(api: Client) {
    this.#api = api;
  }

  /** Sends a request, and records it if it succeeds. */
  readonly request: Requester = async (method, path, body) => {
    const answer = await this.#api.request(method, path, body);
    if (method === 'GET') return answer;
    const entry = method === 'PUT' ? `the change to ${path}` : path;
    if (this.#undoing) this.#entries.delete(entry);
    else this.#entries.add(method === 'POST' ? `${path}/${createdResource.parse(Object.values(answer)[0]).id}` : entry);
    return answer;
  };

  /** Each later request undoes an earlier one. */
  beginUndo(): void {
    this.#undoing = true;
  }

  /** By their paths in the API, newest first, which is the order in which they can be deleted. */
  get outstanding(): string[] {
    return [...this.#entries].reverse();
  }
}
