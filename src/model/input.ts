/** Turns a request's attributes into typed values, or into a refusal that names the attribute. */
import type { z } from 'zod';
import { ApiError, quote } from './errors.js';
import type { Resource } from './resource.js';

export type Attributes = Readonly<Record<string, unknown>>;

/** Terraform and the Python clients send null for these when the user gave nothing. */
const NULL_MEANS_UNSET = new Set(['admin_state_up', 'dpd', 'lifetime']);
const COMMON_FIELDS = ['id', 'project_id', 'tenant_id'];

export function isAttributes(value: unknown): value is Attributes {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function parseCreate<Create>(resource: Resource<Create>, attributes: Attributes): Create {
  return parseInput(resource.create, { ...resource.defaults, ...withoutUnset(attributes) }, (field) =>
    isDeclared(resource, field) ? 'is set by the server' : undefined,
  );
}

export function parseUpdate<Update>(resource: Resource<unknown, Update>, attributes: Attributes): Update {
  return parseInput(resource.update, withoutUnset(attributes), (field) =>
    isDeclared(resource, field) ? 'cannot be changed' : undefined,
  );
}

export function parseInput<T>(
  schema: z.ZodType<T>,
  attributes: Attributes,
  whyNotAllowed: (field: string) => string | undefined = () => undefined,
): T {
  const result = schema.safeParse(attributes, { error: explain });
  if (result.success) return result.data;
  // A misspelt attribute also makes the right one look missing; the misspelling is the cause.
  const { issues } = result.error;
  const issue = issues.find((each) => each.code === 'unrecognized_keys') ?? issues[0];
  if (!issue) throw result.error;
  const at = issue.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('');
  if (issue.code === 'unrecognized_keys') {
    const [key = ''] = issue.keys;
    const why = at === '' ? whyNotAllowed(key) : undefined;
    throw new ApiError('HTTPBadRequest', `The attribute ${quote(`${at}.${key}`.slice(1))} ${why ?? 'is not known'}.`);
  }
  const [field] = issue.path;
  if (typeof field === 'string' && attributes[field] === undefined) {
    throw new ApiError('HTTPBadRequest', `The attribute "${field}" is required.`);
  }
  // Neutron has a type of its own for a top-level value that it cannot convert.
  const unconvertible =
    issue.code === 'invalid_type' && issue.path.length === 1 && ['boolean', 'number', 'int'].includes(issue.expected);
  throw new ApiError(unconvertible ? 'InvalidInput' : 'HTTPBadRequest', `Invalid ${at.slice(1)}: ${issue.message}.`);
}

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: 'a string',
  number: 'an integer',
  int: 'an integer',
  boolean: 'true or false',
  object: 'an object',
  array: 'a list',
};

/** Says what was expected and never what was sent, which may be a key. */
function explain(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type':
      return `it must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
    case 'invalid_value':
      return `it must be one of ${issue.values.join(', ')}`;
    case 'too_small':
      return issue.origin === 'string' ? 'it is empty' : `it must be at least ${issue.minimum}`;
    case 'too_big':
      return issue.origin === 'array'
        ? `it has more than ${issue.maximum} items`
        : `it must be at most ${issue.maximum}`;
    default:
      return undefined;
  }
}

function isDeclared(resource: Resource, field: string): boolean {
  return Object.hasOwn(resource.fields, field) || COMMON_FIELDS.includes(field);
}

function withoutUnset(attributes: Attributes): Attributes {
  return Object.fromEntries(
    Object.entries(attributes).filter(([field, value]) => value !== null || !NULL_MEANS_UNSET.has(field)),
  );
}
