/** How the commands that use the API log in, and look resources up by name or id. */
import { existsSync } from 'node:fs';
import { z } from 'zod';
import { type Client, rootOf, type View } from '../../client/api-client.js';
import { type CloudEntry, cloudOfEnvironment, connect, readCloud } from '../../client/clouds.js';
import { Refused, Unreachable } from '../../client/http.js';
import type { Requester } from '../../client/parts.js';
import { type Flags, loadConfig } from '../../config/load.js';
import { quote } from '../../model/errors.js';
import { uuid } from '../../model/fields.js';
import { printable } from '../../model/printable.js';
import type { Resource } from '../../model/resource.js';
import { SetupError } from '../../runtime/failure.js';
import { jsonOf } from '../../runtime/json.js';
import { IDENTITY_PATH } from '../../server/identity/settings.js';
import { printNote } from '../terminal/output.js';
import { statePath } from '../wiring/state-dir.js';

export interface SessionFlags extends Flags {
  readonly url?: string;
  readonly osCloud?: string;
}

export async function withApi(flags: SessionFlags, work: (api: Client) => Promise<number>): Promise<number> {
  const url = flags.url ?? (process.env.OS_ENDPOINT || undefined);
  let waits = 0;
  const onLimited = (): void => {
    if (++waits === 1) printNote('The project has sent too many requests, so this waits for the server to take more.');
  };
  try {
    return await work(await connect(cloudOf(flags, url), url, onLimited));
  } catch (error) {
    throw isApiFailure(error) ? new SetupError(apiMessageOf(error)) : error;
  }
}

/** The client in the form that the code shared with the console takes. */
export function requesterOf(api: Client): Requester {
  return (...args) => api.request(...args);
}

export function isApiFailure(error: unknown): error is Refused | Unreachable {
  return error instanceof Refused || error instanceof Unreachable;
}

const withMessage = z.object({ message: z.string() });
/** Neutron's form of an error, and Keystone's. */
const errorBody = z.object({ NeutronError: withMessage.optional(), error: withMessage.optional() });

/** Leaves out the JSON around a service's own message. */
export function apiMessageOf({ message }: Error): string {
  const start = message.indexOf('{');
  const body = errorBody.safeParse(jsonOf(message.slice(start))).data;
  const error = body?.NeutronError ?? body?.error;
  return printable(error ? `${message.slice(0, start)}${error.message}` : message);
}

export async function findOne(api: Client, resource: Resource, nameOrId: string, query = ''): Promise<View> {
  const by = (field: string): Promise<View[]> =>
    api.list(resource, `${field}=${encodeURIComponent(nameOrId)}${query && `&${query}`}`);
  const withId = uuid.safeParse(nameOrId).success ? await by('id') : [];
  return onlyMatch(withId.length > 0 || !nameOrId ? withId : await by('name'), resource.title, nameOrId);
}

export function onlyMatch<T extends { readonly id: string }>(found: readonly T[], title: string, asked: string): T {
  const [first, second] = found;
  if (!first) throw new SetupError(`${title} ${quote(asked)} was not found.`);
  if (!second) return first;
  throw new SetupError(`${title} ${quote(asked)} is ambiguous. Give one of: ${found.map(({ id }) => id).join(', ')}.`);
}

/** The environment's credentials come first. The state directory's clouds.yaml gives what they leave out. */
function cloudOf(flags: SessionFlags, url: string | undefined): CloudEntry {
  const given = cloudOfEnvironment({ ...process.env, ...(flags.osCloud && { OS_CLOUD: flags.osCloud }) });
  if (given && ((given.auth.token && url) || given.auth.endpoint || given.auth.auth_url)) return given;
  const file = statePath(loadConfig(flags, process.env).stateDir, 'clouds');
  if (!existsSync(file)) {
    throw new SetupError(
      `Cannot read ${file}. Set OS_CLOUD or the other OS_* variables, run this on a server with sudo, or give --url and set OS_TOKEN.`,
    );
  }
  const saved = readCloud(file);
  // With a URL given, log in there too, because the server in the file may be the one that is down.
  const auth_url = url ? `${rootOf(url)}${IDENTITY_PATH}` : saved.auth.auth_url;
  return { ...saved, auth: { ...(given ?? saved).auth, auth_url, endpoint: saved.auth.endpoint } };
}
