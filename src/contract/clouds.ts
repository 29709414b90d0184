/** Where a cloud is and who we are there, from clouds.yaml or OS_* variables, as OpenStack's clients read them. */
import { readFileSync } from 'node:fs';
import { parse, stringify, YAMLError } from 'yaml';
import { z } from 'zod';
import { quote } from '../model/errors.js';
import { readBoolean } from '../model/fields.js';
import { messageOf, SetupError } from '../runtime/failure.js';
import { Client } from './api-client.js';
import { AUTH_KEYS, type Auth, Session, withToken } from './login.js';

/** The name of the cloud in the clouds.yaml that a server writes. */
export const OUR_CLOUD = 'culvert';

const entry = z.object({
  auth: z.object(Object.fromEntries(AUTH_KEYS.map((key) => [key, z.string().optional()]))),
  region_name: z.string().optional(),
  interface: z.string().optional(),
  cacert: z.string().optional(),
  cert: z.string().optional(),
  key: z.string().optional(),
  verify: z.string().optional(),
});

export interface CloudEntry extends Omit<z.output<typeof entry>, 'auth'> {
  readonly auth: Auth;
}

export function readCloud(file: string, name = OUR_CLOUD): CloudEntry {
  let document: unknown;
  try {
    // Every value is text, so that a password such as 0123 stays as it is written.
    document = parse(readFileSync(file, 'utf8'), { schema: 'failsafe', merge: true, logLevel: 'error' });
  } catch (error) {
    throw new SetupError(`Cannot read ${file}: ${faultOf(error)}.`);
  }
  const cloud = z.object({ clouds: z.object({ [name]: entry }) }).safeParse(document).data?.clouds[name];
  if (!cloud) throw new SetupError(`${file} has no cloud "${name}" with an auth section.`);
  return cloud;
}

/** The parser's own messages quote the file, which holds passwords. */
function faultOf(error: unknown): string {
  if (error instanceof YAMLError) return `line ${error.linePos?.[0].line} is not valid YAML`;
  if (error instanceof ReferenceError)
    return 'it has an alias that cannot be followed. Quote a value that starts with *';
  return messageOf(error);
}

export function cloudsYaml(cloud: CloudEntry & { readonly auth_type: string }): string {
  // Python reads YAML 1.1, in which more plain words are numbers or booleans.
  return stringify({ clouds: { [OUR_CLOUD]: { ...cloud, identity_api_version: '3' } } }, { version: '1.1' });
}

/** Undefined unless the variables hold a secret, or name a cloud and its file. */
export function cloudOfEnvironment(env: NodeJS.ProcessEnv): CloudEntry | undefined {
  const value = (key: string): string | undefined => env[`OS_${key.toUpperCase()}`] || undefined;
  if (env.OS_CLOUD && env.OS_CLIENT_CONFIG_FILE) return readCloud(env.OS_CLIENT_CONFIG_FILE, env.OS_CLOUD);
  const auth: Auth = Object.fromEntries(AUTH_KEYS.map((key) => [key, value(key)]));
  if (!auth.token && !auth.password && !auth.application_credential_secret) return undefined;
  return {
    // Whoever sets a token beside a password means the token.
    auth: auth.token ? { ...auth, password: undefined, application_credential_secret: undefined } : auth,
    region_name: value('region_name'),
    interface: value('interface'),
    cacert: value('cacert'),
    cert: value('cert'),
    key: value('key'),
    verify: readBoolean(value('insecure')) === true ? 'false' : undefined,
  };
}

/** A client of the cloud's API, which is at `url` if that is given, and otherwise where the cloud says. */
export async function connect(cloud: CloudEntry, url = cloud.auth.endpoint): Promise<Client> {
  const { auth } = cloud;
  const faulty = [url, auth.auth_url].find((each) => each && !(/^https?:/i.test(each) && URL.canParse(each)));
  if (faulty) throw new SetupError(`${quote(faulty)} is not a URL, such as http://127.0.0.1:9696.`);
  const [ca, cert, key = cert] = [cloud.cacert, cloud.cert, cloud.key].map(
    (file) => file && readFileSync(file, 'utf8'),
  );
  const transport = { ca, cert, key, insecure: readBoolean(cloud.verify) === false };
  if (auth.token && url) return new Client(url, withToken(auth.token, transport));
  if (!auth.auth_url) throw new SetupError('The credentials do not say where the cloud is. Set OS_AUTH_URL.');
  const session = new Session(auth.auth_url, auth, transport);
  const found = url ?? (await session.endpoint('network', cloud.interface?.replace(/URL$/, ''), cloud.region_name));
  if (!found) throw new SetupError(`The catalog of ${auth.auth_url} has no network endpoint for this region.`);
  return new Client(found, session);
}
