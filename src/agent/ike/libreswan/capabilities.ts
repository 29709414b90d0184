/** What the installed Libreswan can do. That depends on its version, its build and FIPS mode, so it is asked. */

import { cipherFamily, groupName, hashName } from '../../../ipsec/render/libreswan.js';
import { pathOf } from '../../../linux/programs.js';
import { run } from '../../../linux/run.js';
import { CIPHERS, GROUPS, HASHES } from '../../../model/algorithms.js';
import type { Capabilities, Unsupported } from '../../../model/engines.js';

/** `kernelLacks` are the values of an IPsec policy that the kernel cannot run. */
export async function libreswanCapabilities(kernelLacks: readonly string[]): Promise<Capabilities> {
  const [about, table] = await Promise.all([
    run('pluto', ['--version']),
    // It prints its table among its messages, and then complains that it was given nothing to parse.
    run('sh', ['-c', '"$0" -v 2>&1 || :', pathOf('algparse')]),
  ]);
  const version = /\d[\w.]*/.exec(about)?.[0] ?? '';
  const { v1, v2 } = readLacks(table, kernelLacks);
  // Before version 5, the first child of an IKE SA is rekeyed with that SA's group, whatever its own settings say.
  const pfs_apart = Number.parseInt(version, 10) < 5 ? [...GROUPS] : v2.pfs_apart;
  return { name: 'libreswan', version, lacks: { v1, v2: { ...v2, pfs_apart } } };
}

/** Below a heading for each kind, a line reads `NAME  IKEv1: ESP  IKEv2: IKE ESP  FIPS  alias, alias`. */
function readLacks(table: string, kernelLacks: readonly string[]): Unsupported {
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
    const lacking = (use: 'IKE' | 'ESP'): string[] => [
      ...CIPHERS.filter((cipher) => !has('Encryption', cipherFamily(cipher), use)),
      ...HASHES.filter((hash) => !has(use === 'IKE' ? 'PRF' : 'Integrity', hashName(hash), use)),
      ...GROUPS.filter((group) => !has('DH', groupName(group), 'IKE')),
    ];
    return {
      ikepolicy: lacking('IKE'),
      ipsecpolicy: [...new Set([...kernelLacks, ...lacking('ESP')])],
      pfs_apart: GROUPS.filter((group) => has('DH', groupName(group), 'IKE') && !has('DH', groupName(group), 'ESP')),
    };
  };
  if (!sections.some((section) => section.startsWith('Encryption')))
    throw new Error(`Libreswan's algparse lists no algorithms: ${table.slice(0, 200)}`);
  return { v1: ofVersion(1), v2: ofVersion(2) };
}
