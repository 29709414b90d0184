/** Which Linux distribution this is, and how its packages are installed. */
import { existsSync, readFileSync } from 'node:fs';
import { parseEnv } from 'node:util';

/** Distributions that share package names. `rhel` has Fedora's, but some only in other repositories. */
export type Family = 'debian' | 'fedora' | 'rhel' | 'suse';

const FAMILIES = new Map<string, Family>([
  ['debian', 'debian'],
  ['ubuntu', 'debian'],
  ['fedora', 'fedora'],
  ['rhel', 'rhel'],
  ['centos', 'rhel'],
  ['suse', 'suse'],
  ['opensuse', 'suse'],
  ['sles', 'suse'],
]);

export const INSTALL_COMMANDS: Readonly<Record<Family, string>> = {
  debian: 'apt-get install --no-install-recommends',
  fedora: 'dnf install',
  rhel: 'dnf install',
  suse: 'zypper install',
};

/** `ID_LIKE` lists the closest relative first. */
export function familyIn(osRelease: string): Family | undefined {
  const fields = new Map(Object.entries(parseEnv(osRelease)));
  const ids = `${fields.get('ID')} ${fields.get('ID_LIKE')}`.split(/\s+/);
  return ids.map((id) => FAMILIES.get(id)).find(Boolean);
}

/** Undefined on a distribution whose package names are not known. */
export function hostFamily(): Family | undefined {
  const file = ['/etc/os-release', '/usr/lib/os-release'].find(existsSync);
  return file === undefined ? undefined : familyIn(readFileSync(file, 'utf8'));
}
