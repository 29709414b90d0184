/** Two sites, an Internet between them, and a tunnel that is made, tested, cut and restored. */
import { randomBytes } from 'node:crypto';
import type { Client, View } from '../client/api-client.js';
import { setForwarding } from '../linux/namespaces.js';
import { siteConnection } from '../model/vpn.js';
import { waitFor } from '../runtime/wait.js';
import { Capture } from './capture.js';
import type { Lab } from './lab.js';
import { createNet, createSite, deleteEverything, flat, prepareConnection, type Site } from './provisioning.js';
import { ping, Topology } from './topology.js';

const INTERNET = 'internet';
const PINGS = 5;

const WEST = { name: 'west', wan: '198.51.100', lan: '10.1.0' } as const;
const EAST = { name: 'east', wan: '203.0.113', lan: '10.2.0' } as const;
type SitePlan = typeof WEST | typeof EAST;

/** The physical networks that the demo's cloud must have. */
export const DEMO_BRIDGES: ReadonlyMap<string, string> = new Map(
  [WEST, EAST].flatMap(({ name }) => ['wan', 'lan'].map((side) => [`${side}-${name}`, `br-${side}-${name}`] as const)),
);

export interface DemoOptions {
  readonly lab: Lab;
  readonly print: (line: string) => void;
  /** Runs while the tunnel is up, before the clean-up. */
  readonly whileUp?: (() => Promise<void>) | undefined;
}

export async function runDemo({ lab, print, whileUp }: DemoOptions): Promise<void> {
  const admin = lab.admin();
  const step = async (title: string, work: () => Promise<string>): Promise<void> => {
    const start = performance.now();
    const outcome = await work();
    print(`${`${Math.round(performance.now() - start)} ms`.padStart(8)}  ${title}: ${outcome}`);
  };
  const topology = new Topology();
  const sites = new Map<SitePlan, Site>();
  const gatewayOf = (plan: SitePlan): string => String(sites.get(plan)?.service.external_v4_ip);
  const connections: View[] = [];
  const both = (status: string): Promise<View[]> =>
    Promise.all(connections.map(({ id }) => admin.connectionBecomes(id, { status })));
  const pingAcross = async (): Promise<string> => {
    // OVN may spend the first packets between two chassis on finding its neighbours.
    const answered = async (): Promise<boolean> => (await ping(`host-${WEST.name}`, `${EAST.lan}.10`, 1)).received > 0;
    await waitFor('a first reply', answered, { timeoutMs: 15_000 });
    const { received } = await ping(`host-${WEST.name}`, `${EAST.lan}.10`, PINGS, 10);
    if (received !== PINGS) throw new Error(`Only ${received} of ${PINGS} pings came back.`);
    return `${received} of ${PINGS} replies from ${EAST.lan}.10 to ${WEST.lan}.10`;
  };

  await step('Wire up the world', async () => {
    await wireUp(topology);
    return 'a host at each site, and an Internet between their uplinks';
  });
  await step('Make two sites through the API', async () => {
    for (const plan of [WEST, EAST]) sites.set(plan, await makeSite(admin, plan));
    return [WEST, EAST].map((plan) => `${plan.name} ${plan.lan}.0/24 behind ${gatewayOf(plan)}`).join(', ');
  });
  await step('Connect them', async () => {
    const psk = randomBytes(24).toString('base64url');
    for (const [plan, site] of sites) {
      const far = plan === WEST ? EAST : WEST;
      const connection = { name: `to-${far.name}`, dpd: { action: 'restart', interval: 1, timeout: 3 } };
      const settings = { peerAddress: gatewayOf(far), peerCidrs: [`${far.lan}.0/24`], psk, connection };
      connections.push(await admin.create(siteConnection, await prepareConnection(admin, site, settings)));
    }
    await both('ACTIVE');
    return 'both connections are ACTIVE (IKEv2, AES-256, SHA-256, group 14)';
  });
  const capture = await Capture.start(INTERNET);
  await step('Ping through the tunnel', pingAcross);
  await step('Look at the wire', async () => {
    const { esp, clear } = await capture.stop();
    if (esp < 2 * PINGS || clear.length > 0) throw new Error(`${esp} ESP packets, and in clear:\n${clear.join('\n')}`);
    return `${esp} ESP packets, no clear text`;
  });
  await step('Cut the link', async () => {
    await setForwarding(INTERNET, false);
    const [connection] = await both('DOWN');
    return `both are DOWN, ${connection?.status_reason} (the DPD timeout is 3 s)`;
  });
  await step('Restore the link', async () => {
    await setForwarding(INTERNET, true);
    await both('ACTIVE');
    return 'both are ACTIVE again, unprompted';
  });
  await step('Ping again', pingAcross);
  await whileUp?.();
  await step('Clean up', async () => {
    await deleteEverything(admin);
    await topology.remove();
    await waitFor('the namespaces to go', () => lab.hosts.every(({ machine }) => machine.namespaces().length === 0), {
      timeoutMs: 30_000,
    });
    return 'everything is deleted, and no namespace is left';
  });
}

async function wireUp(topology: Topology): Promise<void> {
  await topology.addRouter(
    INTERNET,
    [WEST, EAST].map(({ name, wan }) => ({ bridge: `br-wan-${name}`, addresses: [`${wan}.1/24`] })),
  );
  for (const { name, lan } of [WEST, EAST]) {
    await topology.addHost(`host-${name}`, [{ bridge: `br-lan-${name}`, addresses: [`${lan}.10/24`] }], [`${lan}.1`]);
  }
}

async function makeSite(admin: Client, { name, wan, lan }: SitePlan): Promise<Site> {
  const uplink = await createNet(admin, { name: `wan-${name}`, 'router:external': true, ...flat(`wan-${name}`) }, [
    `${wan}.0/24`,
  ]);
  const inside = await createNet(admin, { name: `lan-${name}`, ...flat(`lan-${name}`) }, [`${lan}.0/24`]);
  return createSite(admin, name, uplink.id, inside.subnetIds);
}
