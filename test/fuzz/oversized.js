// oversized.js CASE DIR: gives a parser one outsized input, and prints how it ended.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

const [name, dir] = process.argv.slice(2);
const MIB = 1024 * 1024;
const built = (path) => import(`../../dist/${path}.js`);

/** Sends `start`, then `filler` without end, in chunks of `size`. */
async function stream(protocol, start, filler, size = 65_536) {
  const framer = new (await built(`wire/${protocol}/framing`)).Framer();
  const chunk = Buffer.alloc(size, filler);
  for (let next = Buffer.from(start); ; next = chunk) for (const _ of framer.read(next));
}

async function vici(bytes) {
  const { decodeMessage, Reader } = await built('wire/vici/message');
  decodeMessage(new Reader(bytes));
}

async function oslo(body) {
  (await built('wire/oslo/envelope')).decodeRequest(Buffer.from(body));
}

async function ini(text, file = join(dir, 'a.conf')) {
  if (text) writeFileSync(file, `[DEFAULT]\n${text}`);
  (await built('config/load')).loadConfig({ configFile: [file] });
}

const nested = () => '['.repeat(7 * MIB) + ']'.repeat(7 * MIB);
const lines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n)}\n`).join('');
const doubling = (last) => `host = $a0\n${lines(30, (n) => `a${n} = $a${n + 1}$a${n + 1}`)}a30 = ${last}`;

const CASES = {
  'vici length': () => stream('vici', [255, 255, 255, 255], 0),
  'vici trickle': () => stream('vici', [0, 255, 255, 255], 255, 8),
  'vici nesting': () => vici(Buffer.alloc(16 * MIB, Buffer.of(1, 0))),
  'vici sections': () =>
    vici(Buffer.from(lines(MIB, (n) => `\x01\x07${String(n).padStart(7)}\x02`).replaceAll('\n', ''))),
  'ovsdb length': () => stream('ovsdb', '{"a":"', 'x'),
  'ovsdb trickle': () => stream('ovsdb', '{"a":"', 'x', 32),
  'ovsdb lists': () => stream('ovsdb', '{"a":', '['),
  'ovsdb objects': () => stream('ovsdb', '', '{"":'),
  'oslo length': () => oslo(Buffer.alloc(17 * MIB, ' ')),
  'oslo envelope nesting': () => oslo(nested()),
  'oslo message nesting': () => oslo(`{"oslo.version":"2.0","oslo.message":"${nested()}"}`),
  'ini length': () => ini('', '/dev/zero'),
  'ini doubling': () => ini(doubling('x')),
  'ini doubling of nothing': () => ini(doubling('')),
  'ini repetition': () => ini(`a = ${'x'.repeat(60_000)}\nhost = ${'$a'.repeat(400_000)}`),
  'ini chain': () => ini(`host = $a0\n${lines(50_000, (n) => `a${n}=$a${n + 1}`)}`),
  'ini blanks in a header': () => ini(`[${' '.repeat(1e6)}x`),
  'ini blanks in a name': () => ini(`a${' '.repeat(1e6)}x`),
  'ini many options': () => ini(`${lines(100_000, (n) => `a${n}=`)}hots = a`),
};

try {
  await CASES[name]();
  console.log('accepted');
} catch (error) {
  console.log(`${error.name}: ${error.message}`);
}
