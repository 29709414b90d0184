/** Where oslo.config finds settings that its command line does not name. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Entry, sectionNamed } from './ini.js';

/** Each name is looked for in Neutron's usual folders. The first one that has it counts, and no other. */
export function defaultPaths(names: readonly string[], { HOME }: NodeJS.ProcessEnv): string[] {
  const folders = [...(HOME ? [join(HOME, '.neutron'), HOME] : []), '/etc/neutron', '/etc'];
  return names.flatMap((name) => folders.map((folder) => join(folder, name)).find(existsSync) ?? []);
}

/** `OS_DEFAULT__HOST` sets `host` in `[DEFAULT]`. */
export function environmentEntries(env: NodeJS.ProcessEnv): Entry[] {
  return Object.entries(env).flatMap(([place, value]) => {
    const [, section, name] = /^OS_([A-Z\d_]+?)__([A-Z\d_]+)$/.exec(place) ?? [];
    if (!section || !name || value === undefined) return [];
    return { place, section: sectionNamed(section), name: name.toLowerCase(), value, inEnvironment: true };
  });
}
