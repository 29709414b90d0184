/**
 * Encodes an X.500 name, written as `C=CH, CN=gw` or `/C=CH/CN=gw`, in DER. The daemons are given the DER form, because
 * each would parse the text in its own way.
 */

const PRINTABLE = 0x13;
const IA5 = 0x16;
const UTF8 = 0x0c;

/** Each attribute's OID, in hex, under its usual names. */
const OIDS: Readonly<Record<string, string>> = {
  cn: '550403',
  s: '550404',
  sn: '550404',
  surname: '550404',
  serialnumber: '550405',
  c: '550406',
  l: '550407',
  st: '550408',
  street: '550409',
  o: '55040a',
  ou: '55040b',
  t: '55040c',
  d: '55040d',
  postalcode: '550411',
  n: '550429',
  g: '55042a',
  i: '55042b',
  id: '55042d',
  dnqualifier: '55042e',
  dmdname: '550436',
  pseudonym: '550441',
  nd: '028206010a0714',
  tcgid: '2b060104018931010102024b',
  en: '6086480186f842030103',
  employeenumber: '6086480186f842030103',
  uid: '0992268993f22c640101',
  dc: '0992268993f22c640119',
  e: '2a864886f70d010901',
  email: '2a864886f70d010901',
  emailaddress: '2a864886f70d010901',
  un: '2a864886f70d010902',
  unstructuredname: '2a864886f70d010902',
  ua: '2a864886f70d010908',
  unstructuredaddress: '2a864886f70d010908',
};

/** Whether the text begins like such a name. */
export function looksDistinguished(text: string): boolean {
  return Object.hasOwn(OIDS, /^\/? *([a-z]+) *=/i.exec(text)?.[1]?.toLowerCase() ?? '');
}

/** Undefined if the text is no such name. */
export function encodeDistinguishedName(text: string): Buffer | undefined {
  const parts = text.startsWith('/') ? text.slice(1).split('/') : text.split(',');
  const encoded: Buffer[] = [];
  for (const part of parts) {
    const [, attribute = '', value = ''] = /^ *([a-z]+) *= *(.*?) *$/is.exec(part) ?? [];
    const oid = Object.hasOwn(OIDS, attribute.toLowerCase()) ? OIDS[attribute.toLowerCase()] : undefined;
    if (!oid || !value) return undefined;
    const pair = [tagged(0x06, Buffer.from(oid, 'hex')), tagged(stringType(oid, value), Buffer.from(value))];
    encoded.push(tagged(0x31, tagged(0x30, ...pair)));
  }
  return tagged(0x30, ...encoded);
}

function stringType(oid: string, value: string): number {
  if (oid.startsWith('2a86') && /^[ -~]*$/.test(value)) return IA5;
  return /^[a-z\d '()+,./:=?-]*$/i.test(value) ? PRINTABLE : UTF8;
}

function tagged(tag: number, ...contents: Buffer[]): Buffer {
  const body = Buffer.concat(contents);
  const { length } = body;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}
