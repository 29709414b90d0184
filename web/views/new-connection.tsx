import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { NewConnection, newKey, subnetsOf } from '../../src/client/new-connection.js';
import { get, type Router, request } from '../api.js';
import { useLoaded } from '../hooks.js';
import { Field, Form, Heading, nameOf, Progress, type Values } from '../parts.js';

export function NewConnectionView(): VNode {
  const routers = useLoaded('routers', async () =>
    (await get<Router[]>('routers?sort_key=name&sort_dir=asc', 'routers')).filter((each) => each.external_gateway_info),
  );
  return (
    <div class="card narrow">
      <Heading text="New connection" />
      <Progress of={routers} />
      {routers.data?.length === 0 && (
        <p>
          A connection starts at a router that has an external gateway, and this project has none. Make one with{' '}
          <code>openstack router create</code>, or ask the operator.
        </p>
      )}
      {routers.data && routers.data.length > 0 && <ConnectionForm routers={routers.data} />}
    </div>
  );
}

function ConnectionForm({ routers }: { readonly routers: readonly Router[] }): VNode {
  const [routerId, setRouterId] = useState<string>();
  const router = routers.find(({ id }) => id === routerId) ?? (routers[0] as Router);
  const subnets = useLoaded(router.id, () => subnetsOf(request, router.id));
  // A connection has one family, and that is IPv4 more often than not.
  const hasV4 = subnets.data?.some(({ cidr }) => !cidr.includes(':'));
  return (
    <Form submit="Create the connection" onSubmit={(values) => create(router, values)}>
      <Field label="Name" name="name" required />
      <label class="field">
        Router
        <select value={router.id} onChange={({ currentTarget }) => setRouterId(currentTarget.value)}>
          {routers.map((each) => (
            <option key={each.id} value={each.id}>
              {nameOf(each)}
            </option>
          ))}
        </select>
      </label>
      <fieldset>
        <legend>Local subnets</legend>
        <Progress of={subnets} />
        {subnets.data?.length === 0 && <p class="quiet">This router has none.</p>}
        {subnets.data?.map(({ id, name, cidr }) => (
          <label key={id} class="choice">
            <input type="checkbox" name="subnet" value={id} defaultChecked={!hasV4 || !cidr.includes(':')} /> {cidr}{' '}
            <bdi class="quiet">{name}</bdi>
          </label>
        ))}
      </fieldset>
      <Field label="Peer address" name="peer" hint="Its public IP address or host name." required />
      <Field label="Peer subnets" name="cidrs" hint="Such as 10.2.0.0/24, 10.3.0.0/24." required />
      <Field
        label="Key"
        name="psk"
        hint="Empty makes a strong one, which the peer's settings hold."
        autocomplete="new-password"
        secret
      />
      <details>
        <summary>More settings</summary>
        <Field
          label="Peer identity"
          name="peerId"
          hint="Empty for its address. A peer behind NAT may present another."
        />
        <label class="choice">
          <input type="checkbox" name="v1" /> Use IKEv1, for a peer that has no IKEv2
        </label>
        <label class="choice">
          <input type="checkbox" name="responseOnly" /> Leave it to the peer to start the tunnel
        </label>
      </details>
    </Form>
  );
}

async function create(router: Router, { text, exact, all }: Values): Promise<void> {
  if (all('subnet').length === 0) throw new Error('Choose at least one local subnet.');
  const making = new NewConnection(request);
  try {
    const id = await making.make({
      name: text('name'),
      router,
      subnetIds: all('subnet'),
      peerAddress: text('peer'),
      peerCidrs: text('cidrs')
        .split(/[\s,;]+/)
        .filter(Boolean),
      psk: exact('psk') || newKey(),
      ikepolicy: { ike_version: text('v1') ? 'v1' : 'v2' },
      settings: { peer_id: text('peerId'), initiator: text('responseOnly') ? 'response-only' : 'bi-directional' },
    });
    location.hash = `/connections/${id}`;
  } catch (error) {
    const left = await making.undo();
    if (left.length > 0 && error instanceof Error) error.message += ` These are left over: ${left.join(', ')}.`;
    throw error;
  }
}
