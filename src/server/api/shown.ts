/** The last step of every answer that holds stored resources, so that no key leaves without an audit record. */
import type { Attributes } from '../../model/input.js';
import type { Resource } from '../../model/resource.js';
import type { Call } from '../http/endpoint.js';
import { fieldsOf, isAskedFor, keepOnly } from '../resources/fields.js';
import type { View } from '../resources/views.js';
import type { AuditKeys } from './route.js';

/** Keeps the `fields` that the call asks for, and audits the keys among them. */
export function shownList({ secret }: Resource, { query }: Call, auditKeys: AuditKeys, views: View[]): Attributes[] {
  const fields = fieldsOf(query);
  const keys = secret.filter((field) => isAskedFor(fields, field));
  auditKeys(
    (keys.length > 0 ? views : [])
      .map((view) => ({ id: view.id, owner: String(view.project_id), fields: keys.filter((key) => view[key]) }))
      .filter((each) => each.fields.length > 0),
  );
  return views.map((view) => keepOnly(fields, view));
}

/** The body of an answer with one resource. */
export function shown(resource: Resource, call: Call, auditKeys: AuditKeys, view: View): Attributes {
  return { [resource.singular]: shownList(resource, call, auditKeys, [view])[0] };
}
