// The completions in the shells that CI lacks. These run on this machine.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';

const cwd = mkdtempSync(join(tmpdir(), 'culvert-completions-'));
afterAll(() => rmSync(cwd, { recursive: true }));
mkdirSync(join(cwd, 'some-folder'));
writeFileSync(join(cwd, 'some-file'), '');
writeFileSync(join(cwd, '_culvert'), execFileSync('bin/culvert.js', ['completion', 'zsh']));
writeFileSync(join(cwd, 'culvert.fish'), execFileSync('bin/culvert.js', ['completion', 'fish']));

// zsh completes only on a terminal. Ctrl-T then writes the edited line to a file, and leaves.
const TYPE_IN_ZSH = `zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; done_() { print -r -- $BUFFER >line; exit }'
zpty -w shell 'zle -N done_; bindkey -e; bindkey "^T" done_; PS1=rea"dy>"'
zpty -r shell seen '*ready>*'
zpty -w -n shell "$1"$'\\t\\C-t'
zpty -r shell >/dev/null
cat line`;

const output = (shell, args) => execFileSync(shell, args, { cwd, encoding: 'utf8', timeout: 60_000 }).trim();
const SHELLS = {
  zsh: (line) => output('zsh', ['-f', '-c', TYPE_IN_ZSH, 'zsh', line]).split(' ').at(-1),
  fish: (line) => output('fish', ['-c', 'source culvert.fish; complete -C $argv[1] | cut -f1', line]),
};

describe.each(Object.keys(SHELLS))('%s', (shell) => {
  test.each([
    ['culvert restart', /^restart-daemons$/],
    ['culvert connect --peer-ci', /^--peer-cidr$/],
    ['culvert up --provider o', /^ovn$/],
    ['culvert up --state-dir some', /^some-folder\/?$/],
    ['culvert restore some-fi', /^some-file$/],
    ['culvert completion z', /^zsh$/],
  ])('completes "%s"', (line, word) => {
    expect(SHELLS[shell](line)).toMatch(word);
  });
});
