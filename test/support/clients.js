// A lab for stock clients, which scripts/setup-clients.sh installs.
import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { Lab } from '../../dist/lab/lab.js';
import { parsePing } from '../../dist/lab/topology.js';
import { router } from '../../dist/model/network.js';
import { siteConnection } from '../../dist/model/vpn.js';
import { scratchDir } from './api.js';
import { start } from './culvert.js';

export const OPENTOFU_HOME = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'culvert/opentofu');

export async function newClientLab() {
  const dir = scratchDir();
  const lab = new Lab({ dir, provider: 'l3', cluster: false, physicalNetworks: new Map([['public', 'br-ex']]) });
  onTestFinished(() => lab.destroy());
  const api = (await lab.start()).admin();
  return {
    dir,
    lab,
    api,
    /** The clouds.yaml of the first start. */
    asAdmin: { OS_CLIENT_CONFIG_FILE: join(lab.stateDir, 'clouds.yaml'), OS_CLOUD: 'culvert' },

    /** With nothing of our environment but PATH. It must succeed. Gives its output. */
    async run(env, file, ...args) {
      const options = { env: { PATH: process.env.PATH, HOME: dir, LANG: 'C.UTF-8', ...env } };
      const { status, stdout, stderr } = await start(file, args, options).done;
      expect(status, `${file} ${args.join(' ')}\n${stdout}${stderr}`).toBe(0);
      return stdout;
    },

    /** Waits until both ends are ACTIVE, and the router "west" gets an answer between two private addresses. */
    async expectTunnel(from, to) {
      const statuses = async () => (await api.list(siteConnection)).map(({ status }) => status);
      await expect.poll(statuses).toEqual(['ACTIVE', 'ACTIVE']);
      const [{ id }] = await api.list(router, 'name=west');
      const ping = ['netns', 'exec', `qrouter-${id}`, 'ping', '-nq', '-c1', '-W1', '-I', from, to];
      await expect.poll(async () => parsePing((await start('ip', ping).done).stdout).received).toBe(1);
    },

    async expectNoRouters() {
      expect(await api.list(router)).toEqual([]);
      await expect.poll(() => lab.hosts.flatMap(({ machine }) => machine.namespaces()).join()).not.toContain('qrouter');
    },
  };
}
