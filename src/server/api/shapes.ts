/** What a resource's requests and answers look like, derived from its declaration. */
import { z } from 'zod';
import { projectId, uuid } from '../../model/fields.js';
import type { QueryKey, Resource } from '../../model/resource.js';
import { FILTER_ALIASES } from '../resources/list-query.js';
import type { Body } from './route.js';

export const links = z.array(z.object({ rel: z.string(), href: z.string() }));

export const FIELDS = { fields: z.array(z.string()).describe('Shows only these fields.') };

const KINDS = { text: z.string(), integer: z.int(), boolean: z.boolean() } satisfies Record<QueryKey['kind'], unknown>;

/** No field is required, as `fields` may leave any out. A reader sees null for a secret. */
export function viewOf({ singular, fields, secret }: Resource): z.ZodType {
  const shown = Object.entries(fields).map(([name, schema]) => [
    name,
    secret.includes(name) ? schema.nullable() : schema,
  ]);
  const common = { id: uuid, project_id: z.string(), tenant_id: z.string() };
  return z
    .object({ ...common, ...Object.fromEntries(shown) })
    .partial()
    .meta({ title: singular });
}

export function creationOf({ singular, create, defaults }: Resource): Body {
  const owner = projectId.optional().describe("Only an admin may give another project than the token's.");
  const schema = create instanceof z.ZodObject ? create.extend({ project_id: owner, tenant_id: owner }) : create;
  return { key: singular, schema, defaults };
}

export function listQueryOf({ queryKeys }: Resource, extra: Iterable<string> = []): Record<string, z.ZodType> {
  const aliased = [...FILTER_ALIASES].flatMap(([alias, field]) => {
    const key = queryKeys.get(field);
    return key ? [[alias, key] as const] : [];
  });
  const keys = [...queryKeys, ...aliased];
  return {
    ...Object.fromEntries(keys.map(([name, { kind }]) => [name, z.array(KINDS[kind])])),
    ...Object.fromEntries([...extra].map((name) => [name, z.array(z.string())])),
    ...FIELDS,
    sort_key: z.array(z.enum(keys.map(([name]) => name))),
    sort_dir: z.array(z.enum(['asc', 'desc'])).describe('One for each sort_key.'),
    limit: z.int().min(0).describe('The size of a page; 0 for no paging.'),
    marker: z.string().describe('The id of the last item of the page before.'),
    page_reverse: z.boolean(),
  };
}
