/** The commands for the gateways' certificates: `certificates`, `delete-certificate` and `csr`. */

import type { Client } from '../../client/api-client.js';
import { fieldsQuery, NewParts } from '../../client/parts.js';
import { certificate } from '../../model/certificates.js';
import { siteConnection } from '../../model/vpn.js';
import { SetupError } from '../../runtime/failure.js';
import { groupBy } from '../../runtime/group-by.js';
import { print, printJson, printNote, table } from '../terminal/output.js';
import type { RequestFlags } from './certificate-options.js';
import { requestOf } from './certificates.js';
import { namingFlags } from './flag-names.js';
import { findOne, requesterOf, type SessionFlags, withApi } from './session.js';

type Flags = SessionFlags & { readonly json?: boolean };

const LISTED = ['id', 'name', 'project_id', 'subject', 'issued_to', 'issuer', 'not_after'];

export function listCertificates(flags: Flags): Promise<number> {
  return withApi(flags, async (api) => {
    const query = `${fieldsQuery(LISTED)}&sort_key=name&sort_dir=asc`;
    const found = await api.list(certificate, query);
    const users = groupBy(
      await api.list(siteConnection, 'auth_mode=certificate&fields=id&fields=name&fields=certificate_id'),
      ({ certificate_id }) => String(certificate_id),
    );
    const usersOf = (id: string): { id: string; name: unknown }[] =>
      (users.get(id) ?? []).map(({ id, name }) => ({ id, name }));
    const rows = found.map(({ id, name, subject, issued_to, not_after }) => {
      const usedBy = usersOf(id).map((user) => user.name || user.id);
      return [id, name, issued_to ?? subject ?? '', not_after ?? 'no chain yet', usedBy.join(', ')].map(String);
    });
    if (flags.json) printJson(found.map((each) => ({ ...each, connections: usersOf(each.id) })));
    else
      print(rows.length > 0 ? table([['ID', 'NAME', 'SUBJECT', 'EXPIRES', 'USED BY'], ...rows]) : 'No certificates.');
    return 0;
  });
}

export function deleteCertificate(nameOrId: string, flags: Flags): Promise<number> {
  return withApi(flags, async (api) => {
    const { id } = await findOne(api, certificate, nameOrId);
    await api.remove(certificate, id);
    if (flags.json) printJson({ id });
    else print(`Certificate ${id} is deleted, with its private key.`);
    return 0;
  });
}

export function showRequest(name: string, flags: Flags & RequestFlags): Promise<number> {
  const wanted = requestOf(flags);
  return withApi(flags, (api) =>
    namingFlags(async () => {
      const parts = new NewParts(requesterOf(api));
      const made = wanted && (await parts.create('certificate', { ...wanted, name }));
      const { id, csr } = await findOne(api, certificate, made ?? (await certificateOfConnection(api, name)) ?? name);
      if (typeof csr !== 'string')
        throw new SetupError(`The key of certificate ${id} was made elsewhere, and so was its request.`);
      if (flags.json) printJson({ id, csr });
      else print(csr.trimEnd());
      printNote(`Have your CA sign this, and then: culvert set CONNECTION --certificate ${id} --cert-file FILE`);
      return 0;
    }),
  );
}

/** Tried before a certificate's own name, as one that `set` has replaced still has the connection's name. */
async function certificateOfConnection(api: Client, name: string): Promise<string | undefined> {
  const [only, another] = await api.list(
    siteConnection,
    `name=${encodeURIComponent(name)}&fields=id&fields=certificate_id`,
  );
  return !another && typeof only?.certificate_id === 'string' ? only.certificate_id : undefined;
}
