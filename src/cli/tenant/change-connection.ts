/**
 * Applies differences to a connection.
 *
 * Its policies and its other fields are changed by two requests, and the server checks the connection after each. So
 * the two go in the order that keeps it valid in between, and if the second is refused the first is taken back.
 */
import type { Client, View } from '../../client/api-client.js';
import { Unreachable } from '../../client/http.js';
import type { PolicyPlan } from '../../client/new-connection.js';
import { type Fields, NewParts } from '../../client/parts.js';
import { certificate } from '../../model/certificates.js';
import { ANY_ADDRESS } from '../../model/connection-rules.js';
import { ikePolicy, ipsecPolicy, siteConnection } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { printNote } from '../terminal/output.js';
import { isRenewal } from './certificates.js';
import type { Differences } from './differences.js';
import { requesterOf } from './session.js';

interface Update {
  readonly fields: Fields;
  send(fields: Fields): Promise<unknown>;
}

/** Gives the fields that it has changed. After a failure the connection is as it was, or a note says what is left. */
export async function changeConnection(api: Client, connection: View, differences: Differences): Promise<string[]> {
  const parts = new NewParts(requesterOf(api));
  const done: Update[] = [];
  try {
    for (const update of await prepare(api, parts, connection, differences)) {
      if (Object.keys(update.fields).length === 0) continue;
      await update.send(update.fields);
      done.push(update);
    }
    return done.flatMap(({ fields }) => Object.keys(fields));
  } catch (error) {
    const left: string[] = [];
    for (const { fields, send } of done.reverse()) {
      const names = Object.keys(fields);
      await send(Object.fromEntries(names.map((field) => [field, connection[field]]))).catch(() => left.push(...names));
    }
    left.push(...(await parts.undo()));
    if (left.length > 0) printNote(`Could not undo these: ${left.join(', ')}`);
    else if (error instanceof Unreachable) printNote('All was undone, but for what the unanswered request did.');
    else printNote('The connection is as it was.');
    throw error;
  }
}

/** Makes the new policies and endpoint groups, and gives the requests that put them to use. */
async function prepare(api: Client, parts: NewParts, connection: View, differences: Differences): Promise<Update[]> {
  const { subnetIds, peerCidrs } = differences;
  const owned = { name: differences.fields.name ?? connection.name, project_id: connection.project_id };
  const group = (type: string, endpoints: readonly string[]): Promise<string> =>
    parts.create('endpoint_group', { ...owned, type, endpoints });
  const policy = async (
    kind: 'ikepolicy' | 'ipsecpolicy',
    plan: PolicyPlan | undefined,
  ): Promise<Fields | undefined> =>
    plan === undefined
      ? undefined
      : { [`${kind}_id`]: typeof plan === 'string' ? plan : await parts.create(kind, { ...plan, ...owned }) };

  const policies: Update = {
    fields: {
      ...(await policy('ikepolicy', differences.ikepolicy)),
      ...(await policy('ipsecpolicy', differences.ipsecpolicy)),
    },
    send: (fields) => api.request('PUT', `${siteConnection.path}/${connection.id}/policies?fields=id`, fields),
  };
  const fields: Fields = {
    ...differences.fields,
    ...(await changeCertificate(api, parts, connection, differences, owned)),
    ...(subnetIds && { local_ep_group_id: await group('subnet', subnetIds) }),
    ...(peerCidrs &&
      (connection.peer_ep_group_id ? { peer_ep_group_id: await group('cidr', peerCidrs) } : { peer_cidrs: peerCidrs })),
  };
  const plain = (some: Fields): Update => ({
    fields: some,
    send: (sent) =>
      api.request('PUT', `${siteConnection.path}/${connection.id}?fields=id`, { [siteConnection.singular]: sent }),
  });
  if (!(await needsPoliciesLast(api, connection, differences))) return [policies, plain(fields)];
  // A key that is set and taken back would close the tunnel, so keys wait until nothing else can be refused.
  const entries = Object.entries(fields);
  const only = (keys: boolean): Update =>
    plain(Object.fromEntries(entries.filter(([field]) => /psk$|^certificate_id$|^peer_c(a|rl)$/.test(field) === keys)));
  return [only(false), policies, only(true)];
}

/** Renews the certificate that the connection is to have, or makes one and gives the field that puts it to use. */
async function changeCertificate(
  api: Client,
  parts: NewParts,
  connection: View,
  differences: Differences,
  owned: Fields,
): Promise<Fields> {
  const { certificate: wanted, fields } = differences;
  if (!wanted) return {};
  if (!isRenewal(wanted)) return { certificate_id: await parts.create('certificate', { ...wanted, ...owned }) };
  const id = fields.certificate_id ?? connection.certificate_id;
  if (typeof id !== 'string')
    throw new SetupError('The connection has no certificate to renew; give --key-file or --certificate too.');
  await parts.change('certificate', id, wanted, { chain: (await api.show(certificate, id)).chain });
  return {};
}

/** IKEv1 and transport mode allow fewer settings than the others do, and a peer at any address allows fewer policies. */
async function needsPoliciesLast(api: Client, connection: View, differences: Differences): Promise<boolean> {
  const { ikepolicy, ipsecpolicy, fields } = differences;
  if (ikepolicy === undefined && ipsecpolicy === undefined) return false;
  if (connection.peer_address === ANY_ADDRESS && fields.peer_address !== undefined) return true;
  const ike = typeof ikepolicy === 'string' ? await api.show(ikePolicy, ikepolicy) : ikepolicy;
  const ipsec = typeof ipsecpolicy === 'string' ? await api.show(ipsecPolicy, ipsecpolicy) : ipsecpolicy;
  return ike?.ike_version === 'v1' || ipsec?.encapsulation_mode === 'transport';
}
