import { type Algorithms, checkAllowed, EXTRA_FIELDS, type Pfs } from '../../model/algorithms.js';
import { checkKeyExchange } from '../../model/connection-rules.js';
import { ApiError } from '../../model/errors.js';
import { DEFAULT_LIFETIME_SECONDS } from '../../model/vpn.js';
import { recordFeatureUse } from '../cluster/feature-uses.js';
import { anyConnection } from '../queries/connections.js';
import { extrasOf } from '../queries/policies.js';
import { type BaseColumns, type Creation, defineCollection, type Request } from '../resources/collection.js';
import { IKE_POLICIES, IPSEC_POLICIES } from '../resources/sources.js';
import { joinLists, type ListColumn } from '../store/lists.js';
import { insertRows, updateRow } from '../store/rows.js';
import type { Row } from '../store/tables.js';

export const ikePolicies = defineCollection({
  ...IKE_POLICIES,
  selfContained: true,
  presenter: async () => (row) => ({
    ...showPolicy(row),
    ike_version: row.ike_version,
    phase1_negotiation_mode: row.phase1_negotiation_mode,
    additional_key_exchange: row.additional_key_exchange,
  }),
  async createAll(request, creations) {
    for (const { input } of creations) checkKeyExchange(input);
    const rows = newRows(request, creations);
    await insertRows(request.db, 'ikepolicies', rows);
    for (const row of rows) await recordFeatureUse(request.db, request.context.now, 'ikepolicies', row);
  },
  async update(request, row, input) {
    await checkUnused(request, 'ikepolicy_id', row.id);
    checkKeyExchange({ ...row, ...input });
    const changes = columnsOf(request, input, row.lifetime_value);
    await updateRow(request.db, 'ikepolicies', row.id, changes);
    await recordFeatureUse(request.db, request.context.now, 'ikepolicies', { ...row, ...changes }, row);
  },
  release: (request, row) => checkUnused(request, 'ikepolicy_id', row.id),
});

export const ipsecPolicies = defineCollection({
  ...IPSEC_POLICIES,
  selfContained: true,
  presenter: async () => (row) => ({
    ...showPolicy(row),
    transform_protocol: row.transform_protocol,
    encapsulation_mode: row.encapsulation_mode,
  }),
  async createAll(request, creations) {
    const rows = newRows(request, creations);
    await insertRows(request.db, 'ipsecpolicies', rows);
    for (const row of rows) await recordFeatureUse(request.db, request.context.now, 'ipsecpolicies', row);
  },
  async update(request, row, input) {
    await checkUnused(request, 'ipsecpolicy_id', row.id);
    const changes = columnsOf(request, input, row.lifetime_value);
    await updateRow(request.db, 'ipsecpolicies', row.id, changes);
    await recordFeatureUse(request.db, request.context.now, 'ipsecpolicies', { ...row, ...changes }, row);
  },
  release: (request, row) => checkUnused(request, 'ipsecpolicy_id', row.id),
});

function showPolicy(
  row: Row<'ikepolicies' | 'ipsecpolicies'>,
): Record<keyof Algorithms | 'name' | 'description' | 'lifetime', unknown> {
  const { name, description, auth_algorithm, encryption_algorithm, pfs } = row;
  const lifetime = { units: 'seconds', value: row.lifetime_value };
  return { name, description, auth_algorithm, encryption_algorithm, pfs, ...extrasOf(row), lifetime };
}

type ExtraField = (typeof EXTRA_FIELDS)[number];
type PolicyInput = Partial<Algorithms<Pfs>> & { lifetime?: { value?: number } };
type Columns<Input> = Omit<Input, 'lifetime' | ExtraField> & { lifetime_value: number } & {
  [Field in ExtraField]?: ListColumn;
};

const NO_EXTRAS = { extra_encryption_algorithms: null, extra_auth_algorithms: null, extra_pfs: null };

function newRows<Input extends PolicyInput>(
  request: Request,
  creations: readonly Creation<Input>[],
): (BaseColumns & Record<ExtraField, ListColumn> & Columns<Input>)[] {
  return creations.map(({ input, base }) => ({
    ...base,
    ...NO_EXTRAS,
    ...columnsOf(request, input, DEFAULT_LIFETIME_SECONDS),
  }));
}

function columnsOf<Input extends PolicyInput>(
  { context }: Request,
  input: Input,
  lifetimeIfUnset: number,
): Columns<Input> {
  checkAllowed(input, context.settings.forbiddenAlgorithms);
  const { lifetime, extra_encryption_algorithms, extra_auth_algorithms, extra_pfs, ...columns } = input;
  return { ...columns, ...joinLists(input, EXTRA_FIELDS), lifetime_value: lifetime?.value ?? lifetimeIfUnset };
}

async function checkUnused({ db }: Request, column: 'ikepolicy_id' | 'ipsecpolicy_id', id: string): Promise<void> {
  const user = await anyConnection(db, column, id);
  if (!user) return;
  throw new ApiError(
    column === 'ikepolicy_id' ? 'IKEPolicyInUse' : 'IPsecPolicyInUse',
    `Policy ${id} cannot be changed or deleted while connection ${user.id} uses it.`,
  );
}
