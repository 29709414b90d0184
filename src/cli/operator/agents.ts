/** Checks of the API's list of agents, for the commands that act on hosts. */
import { SetupError } from '../../runtime/failure.js';

/** The API gives a tenant an empty list, and no error. */
export function requireAgents(agents: readonly unknown[]): void {
  if (agents.length === 0) throw new SetupError("The API lists no agents. Is the token an admin's?");
}

export function agentOn<Agent extends { readonly host: string }>(host: string, agents: readonly Agent[]): Agent {
  const found = agents.find((each) => each.host === host);
  if (found) return found;
  throw new SetupError(`No agent is on ${host}. There are: ${agents.map((each) => each.host).join(', ')}.`);
}
