/** One node's share of a clustered OVN: a Raft member of each database, and a northd. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../../linux/run.js';
import { daemon, database, tlsFlags } from '../ovn.js';
import type { Service } from '../service.js';
import type { Member } from './member.js';

const DATABASES = {
  nb: { name: 'OVN_Northbound', raftPort: 6643 },
  sb: { name: 'OVN_Southbound', raftPort: 6644 },
} as const;

/** The southbound database holds its clients to the role `ovn-controller`, so northd has a port of its own. */
export const OVN_PORTS = { northbound: 6641, southbound: 6642, northd: 16642 } as const;
/** With the default of a second, a leader that waits for a busy processor is voted out. */
const ELECTION_MS = 2000;

export function sslRemotes(addresses: readonly string[], port: number): string {
  return addresses.map((address) => `ssl:${address}:${port}`).join(',');
}

export class OvnMember {
  readonly northbound: Service;
  readonly southbound: Service;
  readonly northd: Service;
  readonly #member: Member;
  readonly #dir: string;

  constructor(member: Member) {
    const { namespace, addresses, credentials } = member;
    const dir = join(member.dir, 'ovn');
    const tls = tlsFlags(credentials);
    this.#member = member;
    this.#dir = dir;
    this.northbound = database('nb', dir, namespace, [`pssl:${OVN_PORTS.northbound}`], tls);
    const southboundRemotes = [`pssl:${OVN_PORTS.northd}`, 'db:OVN_Southbound,SB_Global,connections'];
    this.southbound = database('sb', dir, namespace, southboundRemotes, tls);
    const databases = [
      `--ovnnb-db=${sslRemotes(addresses, OVN_PORTS.northbound)}`,
      `--ovnsb-db=${sslRemotes(addresses, OVN_PORTS.northd)}`,
    ];
    this.northd = daemon('ovn-northd', dir, namespace, ['ovn-northd', ...tls, ...databases], /connected/);
  }

  get services(): Service[] {
    return [this.northbound, this.southbound, this.northd];
  }

  /** It needs no certificate, and reaches this member even while the node is cut off. */
  localRemote(which: keyof typeof DATABASES): string {
    return `unix:${this.#dir}/${which}.sock`;
  }

  /** Resolves once both databases are part of their clusters. Also restarts the member after a crash. */
  async start(): Promise<void> {
    await Promise.all([this.#join('nb', this.northbound), this.#join('sb', this.southbound)]);
    await this.northd.start();
  }

  async #join(which: keyof typeof DATABASES, service: Service): Promise<void> {
    const { address, addresses } = this.#member;
    const { name, raftPort } = DATABASES[which];
    const file = join(this.#dir, `${which}.db`);
    const [own, founder] = [sslRemotes([address], raftPort), sslRemotes(addresses.slice(0, 1), raftPort)];
    const isNew = !existsSync(file);
    const schema = `/usr/share/ovn/ovn-${which}.ovsschema`;
    const creation =
      own === founder
        ? [`--election-timer=${ELECTION_MS}`, 'create-cluster', file, schema, own]
        : ['join-cluster', file, name, own, founder];
    if (isNew) await run('ovsdb-tool', creation);
    await service.start();
    const remote = this.localRemote(which);
    await run('ovsdb-client', ['wait', remote, name, 'connected']);
    if (isNew && own === founder && which === 'sb')
      await run('ovn-sbctl', [
        `--db=${remote}`,
        'set-connection',
        'role=ovn-controller',
        `pssl:${OVN_PORTS.southbound}`,
      ]);
  }
}
