/** `$name`, `$section.name` and the same in braces stand for other options; `$$` and `\$` for a dollar sign. */
import { type Entry, keyOf, sectionNamed } from './ini.js';

export interface Setting extends Entry {
  /** Flags and `CULVERT_*` variables are taken as they are, since a shell has already expanded them. */
  readonly literal?: boolean;
}

const MAX_DEPTH = 32;
const MAX_CHARACTERS = 65_536;
const REFERENCE = /\$\$|\\\$|\$([a-z_]\w*(?:\.\w+)?)|\$\{(\w+(?:\.\w+)?)\}/gi;

/** No message names the reference, which is most often the rest of a password. */
export function substitute(setting: Setting, settings: ReadonlyMap<string, Setting>): string {
  // Each is worked out once: thirty options that each name the next twice would take a billion steps.
  const known = new Map<Setting, string>();

  const expand = (each: Setting, within: readonly Setting[]): string => {
    if (each.literal) return each.value;
    if (within.includes(each)) throw new Error('it refers to itself');
    if (within.length > MAX_DEPTH) throw new Error(`its $ references go more than ${MAX_DEPTH} deep`);
    let length = 0;
    const text =
      known.get(each) ??
      each.value.replace(REFERENCE, (_, bare?: string, braced?: string) => {
        const reference = bare ?? braced;
        if (reference === undefined) return '$';
        const [first = '', second] = reference.split('.');
        const qualified = second && settings.get(keyOf({ section: sectionNamed(first), name: second }));
        const local = (section: string) => settings.get(keyOf({ section, name: first }));
        const other = qualified || (braced && second ? undefined : (local(each.section) ?? local('DEFAULT')));
        if (!other) throw new Error('a $ in it names no option; write $$ for a dollar sign');
        // In `$host.example.org`, what follows the dot is text.
        const part = expand(other, [...within, each]) + (qualified ? '' : reference.slice(first.length));
        length += part.length;
        if (length > MAX_CHARACTERS) throw new Error(`its $ references make more than ${MAX_CHARACTERS} characters`);
        return part;
      });
    known.set(each, text);
    return text;
  };
  return expand(setting, []);
}
