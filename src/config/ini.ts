/** Reads the INI dialect of OpenStack's oslo.config. */
import { SetupError } from '../runtime/failure.js';

export interface Entry {
  /** Lower case, apart from `DEFAULT`. */
  readonly section: string;
  readonly name: string;
  readonly value: string;
  /** `file:line`, for messages. */
  readonly place: string;
  /** Set if it is from a variable, and not from a file. */
  readonly inEnvironment?: true;
}

/** Messages never quote a line, which may hold a password. */
export function parseIni(file: string, bytes: Buffer): Entry[] {
  const entries: Entry[] = [];
  let section: string | undefined;
  /** The option that an indented line would continue. */
  let open: { entry: Entry; indent: number; afterComma: boolean } | undefined;
  for (const [index, raw] of decode(file, bytes)
    .split(/\r\n|\r|\n/)
    .entries()) {
    const place = `${file}:${index + 1}`;
    const line = raw.trim();
    if (line === '') open = undefined;
    if (line === '' || /^[#;]/.test(line)) continue;

    const indent = raw.search(/[^ \t]/);
    const above = indent > 0 ? open : undefined;
    const header = /^\[([^\]]*)\]\s*(?:[#;].*)?$/s.exec(line)?.[1]?.trim();
    // oslo reads every indented line as a continuation of the value above. Here, an indented line that clearly sets an
    // option is read as that option.
    const isOption =
      !above || (indent > above.indent ? /^[\w.-]+\s*=/.test(line) && !above.afterComma : /^\w+\s*(=|:\s)/.test(line));
    const [, name, value = ''] = (isOption && /^([^=:[][^=:]*)[=:](.*)$/s.exec(line)) || [];
    const afterComma = line.endsWith(',');
    if (header) {
      section = sectionNamed(header);
      open = undefined;
    } else if (name) {
      if (!section) throw new SetupError(`${place}: an option comes before any section. Put [DEFAULT] above it.`);
      open = { entry: { section, name: name.trim(), value: unquote(value.trim()), place }, indent, afterComma };
      entries.push(open.entry);
    } else if (above) {
      open = { ...above, entry: { ...above.entry, value: `${above.entry.value}\n${line}` }, afterComma };
      entries[entries.length - 1] = open.entry;
    } else {
      throw new SetupError(`${place}: expected "[section]", "name = value" or a comment.`);
    }
  }
  return entries;
}

export function sectionNamed(text: string): string {
  return text.toUpperCase() === 'DEFAULT' ? 'DEFAULT' : text.toLowerCase();
}

/** Identifies an option, wherever it is set. */
export function keyOf({ section, name }: Pick<Entry, 'section' | 'name'>): string {
  return `[${section}] ${name}`;
}

function decode(file: string, bytes: Buffer): string {
  const mark = bytes.toString('hex', 0, 2);
  const text = new TextDecoder({ feff: 'utf-16be', fffe: 'utf-16le' }[mark] ?? 'utf-8').decode(bytes);
  if (text.includes('\0')) throw new SetupError(`${file} has NUL bytes, as UTF-16 and UTF-32 do. Save it as UTF-8.`);
  return text;
}

function unquote(value: string): string {
  return /^(["'])(.*)\1$/s.exec(value)?.[2] ?? value;
}
