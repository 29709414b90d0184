import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { get, type Router } from '../api.js';
import { useLoaded } from '../hooks.js';
import { Ago, Badge, Heading, nameOf, Progress } from '../parts.js';

const EVERY_MS = 5000;
/** With more agents than this, their routers are fetched only on request. */
const OPEN_AT_MOST = 8;

interface Agent {
  readonly id: string;
  readonly host: string;
  readonly alive: boolean;
  readonly admin_state_up: boolean;
  readonly heartbeat_timestamp: string;
  readonly version: string | null;
  readonly configurations: { readonly engine: string; readonly esp?: string; readonly provider: string };
}

export function Agents(): VNode {
  const agents = useLoaded('agents', () => get<Agent[]>('agents?agent_type=VPN%20Agent', 'agents'), EVERY_MS);
  return (
    <>
      <Heading text="Agents" />
      <Progress of={agents} />
      {agents.data?.length === 0 && (
        <p class="card empty">
          No agent has reported yet. Start one with <code>culvert agent</code>.
        </p>
      )}
      {agents.data?.map((agent, _, all) => (
        <AgentCard key={agent.id} agent={agent} startsOpen={all.length <= OPEN_AT_MOST} />
      ))}
    </>
  );
}

function AgentCard({ agent, startsOpen }: { readonly agent: Agent; readonly startsOpen: boolean }): VNode {
  const [open, setOpen] = useState(startsOpen);
  const { engine, esp, provider } = agent.configurations;
  return (
    <section class="card" aria-label={agent.host}>
      <h2>
        {agent.host} <Badge tone={agent.alive ? 'good' : 'bad'}>{agent.alive ? 'alive' : 'dead'}</Badge>{' '}
        {!agent.admin_state_up && <Badge tone="off">disabled</Badge>}
      </h2>
      <p class="quiet">
        {[agent.version && `Culvert ${agent.version}`, provider, engine, esp && `ESP in ${esp}`]
          .filter(Boolean)
          .join(' · ')}{' '}
        · heard <Ago time={`${agent.heartbeat_timestamp.replace(' ', 'T')}Z`} />
      </p>
      <details open={open} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary>Routers</summary>
        {open && <Routers agentId={agent.id} />}
      </details>
    </section>
  );
}

function Routers({ agentId }: { readonly agentId: string }): VNode {
  const routers = useLoaded(agentId, () => get<Router[]>(`agents/${agentId}/vpn-routers`, 'routers'), EVERY_MS);
  return (
    <>
      <Progress of={routers} />
      {routers.data?.length === 0 && <p class="quiet">It has none.</p>}
      <ul>
        {routers.data?.map((router) => (
          <li key={router.id}>
            <bdi>{nameOf(router)}</bdi> <small>{`${router.id} of project ${router.project_id}`}</small>
          </li>
        ))}
      </ul>
    </>
  );
}
