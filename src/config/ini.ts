/** Reads the INI dialect of OpenStack's oslo.config. */
import { SetupError } from '../runtime/failure.js';

export interface Entry {
  /** Lower case, apart from `DEFAULT`. */
  readonly section: string;
  readonly name: string;
  readonly value: string;
  /** `file:line`, for messages. */
  readonly place: string;
}

/** Messages never quote a line, which may hold a password. */
export function parseIni(file: string, bytes: Buffer): Entry[] {
  const entries: Entry[] = [];
  let section: string | undefined;
  let continuable = false;
  for (const [index, raw] of decode(bytes)
    .split(/\r\n|\r|\n/)
    .entries()) {
    const place = `${file}:${index + 1}`;
    const line = raw.trim();
    const last = continuable && /^\s/.test(raw) ? entries.at(-1) : undefined;
    if (line === '') continuable = false;
    if (line === '' || /^[#;]/.test(line)) continue;

    const header = /^\[\s*([^\]]*?)\s*\]\s*([#;].*)?$/.exec(line)?.[1];
    // oslo would take an indented option for more of the value above, which is never what was meant.
    const assignment = (last ? /^([\w.-]+)\s*=(.*)$/ : /^([^=:[\s][^=:]*?)\s*[=:](.*)$/).exec(line);
    if (header) {
      section = header.toUpperCase() === 'DEFAULT' ? 'DEFAULT' : header.toLowerCase();
      continuable = false;
    } else if (assignment?.[1]) {
      if (!section) throw new SetupError(`${place}: an option comes before any section. Put [DEFAULT] above it.`);
      entries.push({ section, name: assignment[1], value: unquote(assignment[2]?.trim() ?? ''), place });
      continuable = true;
    } else if (last) {
      entries[entries.length - 1] = { ...last, value: `${last.value}\n${line}` };
    } else {
      throw new SetupError(`${place}: expected "[section]", "name = value" or a comment.`);
    }
  }
  return entries;
}

function decode(bytes: Buffer): string {
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return new TextDecoder('utf-16be').decode(bytes);
  return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8').decode(bytes);
}

function unquote(value: string): string {
  return /^(["'])(.*)\1$/.exec(value)?.[2] ?? value;
}
