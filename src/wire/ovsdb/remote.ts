import { isIPv6 } from 'node:net';

export type Remote =
  | { readonly kind: 'unix'; readonly path: string }
  | { readonly kind: 'tcp' | 'ssl'; readonly host: string; readonly port: number };

/** Reads a list such as `unix:/run/db.sock,tcp:db1:6641,ssl:[::1]:6642`. */
export function parseRemotes(text: string): Remote[] {
  if (text.trim() === '') throw new Error('No OVSDB remote is given.');
  return text.split(',').map((each, index) => parseRemote(each.trim(), index));
}

export function formatRemote(remote: Remote): string {
  if (remote.kind === 'unix') return `unix:${remote.path}`;
  return `${remote.kind}:${isIPv6(remote.host) ? `[${remote.host}]` : remote.host}:${remote.port}`;
}

/** What is not a remote may be a URL with a password, so no message quotes it. */
function parseRemote(text: string, index: number): Remote {
  const fault = (why: string): Error => new Error(`OVSDB remote ${index + 1} is not valid: ${why}.`);
  const [, kind, rest = ''] = /^(\w+):(.*)$/.exec(text) ?? [];
  if (kind === 'unix') {
    if (rest === '') throw fault('the path is missing');
    if (/\s[#;]/.test(rest)) throw fault('something follows the path');
    return { kind, path: rest };
  }
  if (kind !== 'tcp' && kind !== 'ssl') throw fault('it must start with unix:, tcp: or ssl:');

  // OVS would assume 6640, the port of a switch's own database, which is never the right one for OVN's.
  const [, address, digits] = /^(.*):([^:\]]+)$/.exec(rest) ?? [];
  if (address === undefined || digits === undefined) throw fault('the port is missing');
  const port = Number(digits);
  if (!/^\d+$/.test(digits) || port < 1 || port > 65535) throw fault('the port must be a number from 1 to 65535');

  const bracketed = /^\[(.*)\]$/.exec(address)?.[1];
  if (bracketed === undefined ? !/^[\w.-]+$/.test(address) : !isIPv6(bracketed)) {
    throw fault('the host must be a name, an IPv4 address, or an IPv6 address in square brackets');
  }
  return { kind, host: bracketed ?? address, port };
}
