// A lab with one HA router, and ways to see what its two hosts do.
import { existsSync, readFileSync } from 'node:fs';
import { run } from '../../dist/linux/run.js';
import { newCloud } from './tunnels.js';

export const QUICK_ELECTIONS = '[DEFAULT]\nha_vrrp_advert_int = 0.3\n';

export async function newHaSite(options) {
  const cloud = await newCloud({ provider: 'l3', config: QUICK_ELECTIONS, ...options });
  await cloud.addLans();
  const { routerId } = await cloud.addSite({ ha: true });
  const inside = ({ machine }, program, ...args) =>
    run(program, args, { namespace: machine.labNameOf(`qrouter-${routerId}`) });
  const holders = async () => {
    const hosts = cloud.lab.hosts.filter(({ machine }) => machine.namespaces().length > 0);
    const addresses = await Promise.all(hosts.map((host) => inside(host, 'ip', '-br', 'address').catch(() => '')));
    return hosts.filter((_, index) => addresses[index].includes(` ${cloud.gateway}/`));
  };
  const roles = async () => {
    const { agents } = await cloud.api.request('GET', `routers/${routerId}/vpn-agents`);
    return ['active', 'standby'].map((state) =>
      cloud.lab.hosts.find(({ name }) => agents.some((agent) => agent.host === name && agent.ha_state === state)),
    );
  };
  const hasDaemon = (host) => existsSync(cloud.routerFile(host, routerId, 'ike'));
  const keepalivedOf = (host) => Number(readFileSync(cloud.routerFile(host, routerId, 'vrrp/keepalived.pid'), 'utf8'));
  return { cloud, routerId, inside, holders, roles, hasDaemon, keepalivedOf };
}
