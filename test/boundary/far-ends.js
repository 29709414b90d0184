/*
 * The far ends: one strongSwan with several addresses, which accepts any subnets. It does only IKE. The test reads the
 * keys from its log and does the ESP, so that it can send what an honest daemon would not.
 */
import { openSync, readFileSync } from 'node:fs';
import { ip } from '../../dist/linux/ip.js';
import { applyTable } from '../../dist/linux/nftables.js';
import { HAS_ESP, Peer } from '../support/peer.js';
import { PSK } from '../support/world.js';

export const IKE = { ike_version: 'v2', encryption_algorithm: 'aes-128', auth_algorithm: 'sha256', pfs: 'group19' };
export const IPSEC = { encryption_algorithm: 'aes-128-gcm-16', pfs: 'group19' };

/** Policies in the kernel would put the far ends' own neighbour advertisements into a tunnel to everywhere. */
const responder = (address, index) => `far${index} {
  local_addrs = ${address}
  proposals = aes128-sha256-ecp256
  unique = replace
  local {
    auth = psk
    id = ${address}
  }
  remote {
    auth = psk
  }
  children {
    any {
      local_ts = 0.0.0.0/0, ::/0
      remote_ts = 0.0.0.0/0, ::/0
      esp_proposals = aes128gcm16-ecp256
      policies = ${HAS_ESP ? 'no' : 'yes'}
    }
  }
}`;

/** A namespace with this hears of its neighbours, and answers nothing else. */
export function silence(namespace, ...exceptions) {
  const rules = ['icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }', ...exceptions].map(
    (each) => `${each} accept`,
  );
  return applyTable(namespace, 'silence', {
    arriving: { hook: 'type filter hook prerouting priority 0', rules: [...rules, 'drop'] },
  });
}

export class FarEnds {
  #peer = Object.assign(new Peer('internet'), { logLevels: 'chd = 4\nnet = 0\nenc = 0' });
  #log;
  #unread = '';
  /** By the daemon's thread, the keys that it has just derived. */
  #derived = new Map();
  #sas = new Map();

  /** In user space, the daemon needs an address in each of its subnets, so `behind` has one in any that is asked for. */
  async start(addresses, behind) {
    const own = [...new Set([...addresses, ...behind])];
    await ip(
      'internet',
      own.map((address) => ['address', 'add', address, 'dev', 'lo']),
    );
    // The daemon's routes into a tunnel to everywhere would take its own IKE messages.
    for (const family of [4, 6]) await ip('internet', [['rule', 'add', 'priority', 100, 'table', 'main']], family);
    const ike = ['udp sport 500 udp dport 500', 'udp sport 4500 udp dport 4500 @th,64,32 0'];
    await silence('internet', ...ike);
    await this.#peer.start();
    const connections = addresses.map(responder).join('\n');
    await this.#peer.load([
      { content: `connections {\n${connections}\n}\nsecrets {\nike {\nsecret = "${PSK}"\n}\n}\n` },
    ]);
    this.#log = openSync(this.#peer.logFile);
    return this;
  }

  /** One direction of a child SA, as `encrypt` takes it. Undefined if there has been none with this SPI. */
  sa(spi) {
    if (!this.#sas.has(spi)) this.#read();
    return this.#sas.get(spi);
  }

  /** The newest SA that a far end sends by. */
  saFrom(address) {
    this.#read();
    return [...this.#sas.values()].findLast(({ source }) => source === address);
  }

  #read() {
    const lines = (this.#unread + readFileSync(this.#log, 'latin1')).split('\n');
    this.#unread = lines.pop();
    for (const line of lines) {
      const [, thread, text] = /^(\d+)\[CHD\] (.*)/.exec(line) ?? [];
      const keys = this.#derived.get(thread) ?? {};
      this.#derived.set(thread, keys);
      const dump = /^ +\d+: ((?:[\dA-F]{2} )+)/.exec(text)?.[1];
      if (dump && keys.reading) keys[keys.reading] += dump.replaceAll(' ', '');
      if (dump) continue;
      keys.reading = /^encryption (initiator|responder) key/.exec(text)?.[1];
      if (keys.reading) keys[keys.reading] = '';
      // Here it only ever responds.
      keys.sender = { in: 'initiator', out: 'responder' }[/^adding (in|out)bound/.exec(text)?.[1]] ?? keys.sender;
      const [, hex, source, destination] = /^ +SPI 0x(\w+), src (\S+) dst (\S+)/.exec(text) ?? [];
      if (!hex) continue;
      const [spi, key] = [Number.parseInt(hex, 16), Buffer.from(keys[keys.sender], 'hex')];
      this.#sas.set(spi, { spi, key, source, destination, inUdp: !HAS_ESP, sent: 0 });
    }
  }

  destroy() {
    return this.#peer.destroy();
  }
}
