/** Asks the installed Libreswan which algorithms it supports. That depends on its version, its build and FIPS mode. */
import { cipherFamily, groupName, hashName } from '../../../ipsec/render/libreswan.js';
import { pathOf } from '../../../linux/programs.js';
import { run } from '../../../linux/run.js';
import { CIPHERS, GROUPS, HASHES } from '../../../model/algorithms.js';
import type { Capabilities, Unsupported } from '../../../model/engines.js';

/** `unsupportedByKernel` are the values of an IPsec policy that the kernel cannot run. */
export async function libreswanCapabilities(unsupportedByKernel: readonly string[]): Promise<Capabilities> {
  const [about, table] = await Promise.all([
    run('pluto', ['--version']),
    // algparse prints its table among its messages, and then fails because it was given nothing to parse.
    run('sh', ['-c', '"$0" -v 2>&1 || :', pathOf('algparse')]),
  ]);
  const version = /\d[\w.]*/.exec(about)?.[0] ?? '';
  const { v1, v2 } = parseUnsupported(table, unsupportedByKernel);
  // Before version 5, the first child of an IKE SA is rekeyed with that SA's group, whatever its own settings say.
  const pfs_apart = Number.parseInt(version, 10) < 5 ? [...GROUPS] : v2.pfs_apart;
  return { name: 'libreswan', version, lacks: { v1, v2: { ...v2, pfs_apart } } };
}

/** Below a heading for each kind, a line reads `NAME  IKEv1: ESP  IKEv2: IKE ESP  FIPS  alias, alias`. */
function parseUnsupported(table: string, unsupportedByKernel: readonly string[]): Unsupported {
  const sections = table.split(/(?=\b\w+ algorithms:)/);
  const ofVersion = (version: 1 | 2): Unsupported['v1'] => {
    const has = (kind: string, name: string, use: 'IKE' | 'ESP'): boolean =>
      sections
        .filter((section) => section.startsWith(kind))
        .flatMap((section) => section.split('\n'))
        .filter((line) =>
          line
            .toLowerCase()
            .split(/[\s,]+/)
            .includes(name),
        )
        .some((line) => new RegExp(`IKEv${version}:[ A-Z]*\\b${use}\\b`).test(line));
    const unsupported = (use: 'IKE' | 'ESP'): string[] => [
      ...CIPHERS.filter((cipher) => !has('Encryption', cipherFamily(cipher), use)),
      ...HASHES.filter((hash) => !has(use === 'IKE' ? 'PRF' : 'Integrity', hashName(hash), use)),
      ...GROUPS.filter((group) => !has('DH', groupName(group), 'IKE')),
    ];
    return {
      ikepolicy: unsupported('IKE'),
      ipsecpolicy: [...new Set([...unsupportedByKernel, ...unsupported('ESP')])],
      pfs_apart: GROUPS.filter((group) => has('DH', groupName(group), 'IKE') && !has('DH', groupName(group), 'ESP')),
    };
  };
  if (!sections.some((section) => section.startsWith('Encryption')))
    throw new Error(`Libreswan's algparse lists no algorithms: ${table.slice(0, 200)}`);
  return { v1: ofVersion(1), v2: ofVersion(2) };
}
