import { execFile, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isAlive } from '../../src/linux/processes.js';
import { run } from '../../src/linux/run.js';
import { scratchDir } from '../support/api.js';

const SYNTAX = [...'\'"`\\$;&|<>(){}*?#~!%= \t\r\n', '$(echo x)', '$HOME', '%s', '\\n', '-n', '--'];
const CHARACTERS = fc.string({ unit: 'binary', maxLength: 3 }).filter((each) => !each.includes('\0'));
const text = fc.string({ unit: fc.oneof(fc.constantFrom(...SYNTAX), CHARACTERS), maxLength: 20 });

const sh = (script, options, ...args) => run('sh', ['-c', script, 'sh', ...args], options);

test('a program gets exactly its arguments, environment and input, whatever runs beside it', async () => {
  const commands = fc.array(fc.record({ args: fc.array(text, { maxLength: 3 }), value: text, input: text }));
  const property = fc.asyncProperty(commands, async (all) => {
    const echo = ({ args, value, input }) =>
      sh('printf "%s\\0" "$value" "$@"; cat', { env: { value }, input }, ...args);
    const expected = all.map(({ args, value, input }) => [value, ...args, input].join('\0'));
    expect(await Promise.all(all.map(echo))).toEqual(expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test('a long input and a long output pass whole', async () => {
  const input = "it's größer\n".repeat(200_000);
  expect((await sh('cat', { input })) === input).toBe(true);
});

test('a program leaves neither its variables nor its unread input to the next', async () => {
  await sh('true', { env: { secret: 'kept' }, input: 'echo run\n'.repeat(50_000) });
  expect(await sh('echo "[$secret]"; cat')).toBe('[]\n');
});

test('text with a NUL is refused, since a shell would drop it', async () => {
  await expect(sh('cat', { input: 'a\0b' })).rejects.toThrow('NUL');
  await expect(sh('true', {}, 'a\0b')).rejects.toThrow('NUL');
});

test.each([
  ['echo out; echo first >&2; echo second >&2; exit 1', 'sh failed: first second', 'out\n'],
  ['printf 12; exit 255', 'sh failed: it ended with 255', '12'],
  ['kill -KILL $PPID', 'sh failed: it was killed', ''],
])('the failure of "%s" is told, and the next program runs', async (script, message, stdout) => {
  await expect(sh(script)).rejects.toMatchObject({ name: 'CommandError', message, stdout, timedOut: false });
  expect(await sh('echo next')).toBe('next\n');
});

test('a program that writes without end is stopped', async () => {
  await expect(sh('exec yes').catch(({ message }) => message)).resolves.toBe('sh failed: it wrote too much');
});

test('a program that hangs holds up no other, and is killed with its children', async () => {
  const file = join(scratchDir(), 'pid');
  const hung = sh('sleep 1000 & echo $! >"$1"; wait', { timeoutMs: 3000 }, file).catch((error) => error);
  expect(await Promise.race([hung, sh('echo other')])).toBe('other\n');
  expect(await hung).toMatchObject({ message: 'sh failed: it timed out', timedOut: true });
  await expect.poll(() => isAlive(Number(readFileSync(file, 'utf8')))).toBe(false);
});

const withRun = (code) => [
  '--input-type=module',
  '--eval',
  `import { run } from '${new URL('../../dist/linux/run.js', import.meta.url)}'; ${code}`,
];

test('a process waits for its program, and its shell ends with it', async () => {
  const code = "console.log(await run('sh', ['-c', 'sleep 0.1; echo $PPID']))";
  const { stdout } = await promisify(execFile)(process.execPath, withRun(code));
  expect(Number(stdout)).toBeGreaterThan(1);
  await expect.poll(() => isAlive(Number(stdout))).toBe(false);
});

test('a program is not given half of its input by a process that dies', async () => {
  const file = join(scratchDir(), 'started');
  // The shell is stopped, so the command cannot have been read before the death.
  const code = `const shell = Number(await run('sh', ['-c', 'echo $PPID']));
    process.kill(shell, 'SIGSTOP');
    console.log(shell);
    run('sh', ['-c', ': >${file}'], { input: 'line\\n'.repeat(1e6) });
    setImmediate(() => process.kill(process.pid, 'SIGKILL'));`;
  const shell = Number(spawnSync(process.execPath, withRun(code), { encoding: 'utf8' }).stdout);
  expect(shell).toBeGreaterThan(1);
  process.kill(shell, 'SIGCONT');
  await expect.poll(() => isAlive(shell)).toBe(false);
  expect(existsSync(file)).toBe(false);
});
