// The files that are derived from the declared options.
import { readFileSync } from 'node:fs';

const PAGE = 'docs/configuration.md';
const HEADING = '\n## Options\n';

const SAMPLE_HEAD = `# Culvert's options, each with its default. To change one, remove the # before it.
# A comment takes a whole line. Write $$ for a dollar sign.
`;

/** Each file's text, by its path from the repository's root. The page keeps what it has above its options. */
export function referenceFiles(options) {
  const sections = [...new Set(options.map(({ section }) => section))];
  const bySection = (write) =>
    sections
      .map((section) =>
        write(
          section,
          options.filter((option) => option.section === section),
        ),
      )
      .join('');
  const [prose] = readFileSync(new URL(`../${PAGE}`, import.meta.url), 'utf8').split(HEADING);
  return {
    [PAGE]: `${prose}${HEADING}\n<!-- Written by scripts/write-reference.js, from here on. -->\n${bySection(table)}`,
    'packaging/culvert.conf': SAMPLE_HEAD + bySection(sampleSection),
  };
}

function table(section, options) {
  const rows = options.map((option) => {
    const cells = [
      `\`${option.name}\``,
      option.varies?.as ?? (option.default && `\`${option.default}\``),
      option.about,
    ];
    return `|${cells.map((cell) => (cell ? ` ${cell.replaceAll('|', '\\|')} ` : ' ')).join('|')}|\n`;
  });
  return `\n### \`[${section}]\`\n\n| Option | Default | Meaning |\n| --- | --- | --- |\n${rows.join('')}`;
}

function sampleSection(section, options) {
  const entries = options.map(({ name, about, varies, default: byDefault }) => {
    const plain = about.replace(/\[([^\]]+)\]\([^)]+\)/g, '$1').replaceAll('`', '');
    const lines = `${plain}${varies ? ` The default is ${varies.as}.` : ''}`.match(/\S.{0,76}(?=\s|$)|\S+/g) ?? [];
    const setting = `#${name} = ${varies?.example ?? byDefault}`.trimEnd();
    return `\n${lines.map((line) => `# ${line}\n`).join('')}${setting}\n`;
  });
  return `\n[${section}]\n${entries.join('')}`;
}
