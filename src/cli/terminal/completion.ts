/** Writes a shell's completion script from the commands' own definitions. */
import type { Argument, Command, Option } from 'commander';

export const SHELLS = ['bash', 'zsh', 'fish'] as const;
export type Shell = (typeof SHELLS)[number];

/** What can be offered for a value: its choices, a kind of path, or nothing. */
type Values = readonly string[] | 'file' | 'dir' | 'text';

interface Flag {
  readonly name: string;
  readonly help: string;
  /** Undefined if it takes no value. */
  readonly values: Values | undefined;
}

interface Usage {
  readonly name: string;
  readonly help: string;
  readonly flags: readonly Flag[];
  /** For its arguments. */
  readonly values: Values;
}

export function completionScript(program: Command, shell: Shell): string {
  const commands = program.commands.map(usageOf);
  const top = { ...usageOf(program), values: commands.map(({ name }) => name) };
  return `${{ bash, zsh, fish }[shell](top, commands).join('\n')}\n`;
}

function usageOf(command: Command): Usage {
  const [argument] = command.registeredArguments;
  const flagOf = (option: Option): Flag => ({
    name: `--${option.name()}`,
    help: option.description,
    values: option.required ? valuesOf(option, /<(.*)>/.exec(option.flags)?.[1]) : undefined,
  });
  return {
    name: command.name(),
    help: command.summary(),
    flags: command.createHelp().visibleOptions(command).map(flagOf),
    values: argument ? valuesOf(argument, argument.name()) : 'text',
  };
}

function valuesOf({ argChoices }: Argument | Option, placeholder: string | undefined): Values {
  return argChoices ?? (placeholder === 'file' || placeholder === 'dir' ? placeholder : 'text');
}

/** The three shells read this alike, as long as the text has no backslash. */
function quote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

function bash(top: Usage, commands: readonly Usage[]): string[] {
  const offer = (values: Values): string =>
    typeof values === 'string'
      ? { file: 'compopt -o default', dir: 'compopt -o dirnames', text: ':' }[values]
      : `words=${quote(values.join(' '))}`;
  const cases = ({ flags, values }: Usage, name: string): string[] => [
    ...flags.flatMap((flag) => (flag.values ? `    "${name} ${flag.name} "*) ${offer(flag.values)} ;;` : [])),
    `    "${name} "*" -"*) ${offer(flags.map((flag) => flag.name))} ;;`,
    `    "${name} "*) ${offer(values)} ;;`,
  ];
  return [
    `_${top.name}() {`,
    '  local command= words= current=$2 previous=$3',
    `  ((COMP_CWORD == 1)) || command=\${COMP_WORDS[1]}`,
    '  # Bash splits --flag=value at the equals sign.',
    `  [[ $previous != = ]] || previous=\${COMP_WORDS[COMP_CWORD - 2]}`,
    '  case "$command $previous $current" in',
    ...cases(top, ''),
    ...commands.flatMap((command) => cases(command, command.name)),
    '  esac',
    '  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")',
    '}',
    `complete -F _${top.name} ${top.name}`,
  ];
}

function zsh(top: Usage, commands: readonly Usage[]): string[] {
  // Text gets an empty list. With a message in its place, zsh would list a flag but never insert it.
  const offer = (values: Values): string =>
    typeof values === 'string' ? { file: '_files', dir: '_files -/', text: '()' }[values] : `(${values.join(' ')})`;
  const specs = (flags: readonly Flag[]): string =>
    flags
      .map(({ name, help, values }) => {
        const described = `[${help.replace(/[[\]:$]/g, '\\$&')}]`;
        return quote(values ? `*${name}${described}:value:${offer(values)}` : `${name}${described}`);
      })
      .join(' ');
  return [
    `#compdef ${top.name}`,
    'local context state state_descr line',
    'local -A opt_args',
    `local -a subcommands=(${commands.map(({ name, help }) => quote(`${name}:${help}`)).join(' ')})`,
    `_arguments ${specs(top.flags)} '1:command:{_describe command subcommands}' '*::argument:->rest' && return`,
    '[[ $state == rest ]] || return',
    'case $words[1] in',
    ...commands.map(
      ({ name, flags, values }) => `  ${name}) _arguments ${specs(flags)} ${quote(`*:argument:${offer(values)}`)} ;;`,
    ),
    'esac',
  ];
}

function fish(top: Usage, commands: readonly Usage[]): string[] {
  const offer = (values: Values): string =>
    typeof values === 'string'
      ? { file: '-F', dir: "-f -a '(__fish_complete_directories)'", text: '-f' }[values]
      : `-f -a ${quote(values.join(' '))}`;
  const flagLines = (start: string, flags: readonly Flag[]): string[] =>
    flags.map(
      ({ name, help, values }) =>
        `${start} -l ${name.slice(2)} -d ${quote(help)}${values ? ` -r ${offer(values)}` : ''}`,
    );
  const first = `complete -c ${top.name} -n __fish_use_subcommand`;
  return [
    ...flagLines(first, top.flags),
    ...commands.flatMap(({ name, help, flags, values }) => {
      const within = `complete -c ${top.name} -n 'contains -- ${name} (commandline -opc)[2]'`;
      return [`${first} -f -a ${name} -d ${quote(help)}`, `${within} ${offer(values)}`, ...flagLines(within, flags)];
    }),
  ];
}
