/** How an option's text becomes a value. Each reader throws a message that says what it expected. */
import { resolve } from 'node:path';
import { isAddress, isHostName } from '../model/addresses.js';
import { readBoolean } from '../model/fields.js';

export type Read<T> = (text: string) => T;

function expected(what: string): never {
  throw new Error(`expected ${what}`);
}

export const boolean: Read<boolean> = (text) => {
  const value = readBoolean(text);
  return typeof value === 'boolean' ? value : expected('true or false');
};

export function whole(min: number, max: number): Read<number> {
  return (text) =>
    /^\d+$/.test(text) && Number(text) >= min && Number(text) <= max
      ? Number(text)
      : expected(`a whole number from ${min} to ${max}`);
}

/** Written in seconds, and read as milliseconds. */
export const seconds: Read<number> = (text) =>
  /^\d{1,9}(\.\d+)?$/.test(text) && Number(text) >= 0.1
    ? Number(text) * 1000
    : expected('a number of seconds, such as 30 or 0.5');

/** Seconds that a timer waits. It is capped, because Node treats a delay of more than 24 days as one millisecond. */
export const delay: Read<number> = (text) => {
  const ms = seconds(text);
  return ms <= 1e9 ? ms : expected('at most 1000000 seconds');
};

export function oneOf<const T extends string>(choices: readonly T[]): Read<T> {
  return (text) => choices.find((choice) => choice === text.toLowerCase()) ?? expected(`one of ${choices.join(', ')}`);
}

/** An empty value leaves the option unset. */
export function optional<T>(read: Read<T>): Read<T | undefined> {
  return (text) => (text === '' ? undefined : read(text));
}

export function listOf<T>(item: Read<T>): Read<T[]> {
  return (text) =>
    text
      .split(/[,\n]/)
      .map((each) => each.trim())
      .filter(Boolean)
      .map(item);
}

/** oslo has no comments after a value, so one that is meant as such would end up in the path. */
export const path: Read<string> = (text) =>
  text !== '' && !/\s[#;]|\n|^["']/.test(text) ? resolve(text) : expected('a path, with no comment or stray quote');

export const hostName: Read<string> = (text) =>
  /^[\w][\w.-]{0,199}$/.test(text) ? text : expected('a name of letters, digits, dots, dashes and underscores');

export const word: Read<string> = (text) => (/^[^\s:,]{1,200}$/.test(text) ? text : expected('one word'));

export const bindHost: Read<string> = (text) =>
  isAddress(text) || isHostName(text) ? text : expected('an IP address or a host name');

export const listenAddress: Read<{ readonly host: string; readonly port: number }> = (text) => {
  const [, inBrackets, bare, port] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(text) ?? [];
  if (!port) return expected('ADDR:PORT, such as 127.0.0.1:9780 or [::1]:9780');
  return { host: bindHost(inBrackets ?? bare ?? ''), port: whole(1, 65_535)(port) };
};

export const bridgeMappings: Read<ReadonlyMap<string, string>> = (text) => {
  const pairs = listOf((item): [string, string] => {
    const [, physnet, bridge] = /^([^:\s]+)\s*:\s*(\w[\w.+-]{0,14})$/.exec(item) ?? [];
    return physnet && bridge
      ? [physnet, bridge]
      : expected('PHYSNET:BRIDGE, such as public:br-ex, with a bridge name of at most 15 characters');
  })(text);
  const mappings = new Map(pairs);
  return new Set(mappings.values()).size === pairs.length
    ? mappings
    : expected('each physical network and each bridge only once');
};
