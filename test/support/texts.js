// Keys, identities and names that the API accepts, made of what means something to a configuration file or a shell.
import fc from 'fast-check';

const AWKWARD = [
  ...` #'\`\\{}[]$%;,/|&<>()!?~-_.aZ09ä漢😀`,
  'include ',
  ' : PSK ',
  '0x',
  '0s',
  '0t',
  '%any',
  '$(id)',
  'conn ',
];
const MORE = ['"', '=', ':', '@', '*', ' leftupdown=/bin/false ', '\n', '\n\tauto=start\n', '\t', '\r', '}\n'];

const made = (units, maxLength) =>
  fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength, size: 'medium' });
const hex = (text) => Buffer.from(text).toString('hex');
const printed = (text) => (/^[ -~]+$/.test(text) ? text : undefined);
const word = made(AWKWARD, 8).map((text) => `a${text}z`);

/** Each is { text } for the API, { swanctl } for the far end, and perhaps how the far end prints it. */
const identity = fc.oneof(
  word.map((name) => ({ text: `@${name}`, swanctl: `fqdn:#${hex(name)}`, printed: printed(name) })),
  fc
    .tuple(word, word)
    .map(([user, domain]) => `${user}@${domain}`)
    .map((text) => ({ text, swanctl: `email:#${hex(text)}`, printed: printed(text) })),
  made([...AWKWARD, '"', '=', ':', '@'], 8).map((text) => ({
    text: `keyid:x${text}`,
    swanctl: `keyid:#${hex(`x${text}`)}`,
  })),
  fc
    .uint8Array({ minLength: 1, maxLength: 40 })
    .map((bytes) => ({ text: `@#${hex(bytes)}`, swanctl: `keyid:#${hex(bytes)}` })),
  // The far end encodes this one itself, and takes it only in ASCII.
  made([...` #'{}$%;&()aZ09`], 8)
    .map((text) => `C=CH, O=a${text}z, CN=gw`)
    .map((text) => ({ text, swanctl: text })),
  fc
    .ipV4()
    .filter((text) => !text.startsWith('0.'))
    .map((text) => ({ text, swanctl: text, printed: text })),
);

const anything = made([...AWKWARD, ...MORE], 12);

export const connectionTexts = fc
  .record({
    psk: fc.oneof({ weight: 5, arbitrary: anything }, fc.constant('😀'.repeat(255))),
    name: anything.map((text) => `a${text}z`),
    local: identity,
    far: identity,
  })
  .filter(({ local, far }) => local.text !== far.text);
