import { OvsdbFormatError } from './errors.js';

/** Integers have 64 bits on the wire, and lose precision here beyond 53. */
export type Atom = string | number | boolean;

/** The contents of one column. A single value is a set of one; sets are sorted, so that equal ones look alike. */
export type Datum =
  | { readonly kind: 'set'; readonly atoms: readonly Atom[] }
  | { readonly kind: 'map'; readonly pairs: Readonly<Record<string, string>> };

// Written without zod, whose unions cost too much for something that runs for every cell of a database.
export function decodeDatum(wire: unknown): Datum {
  if (isPair(wire) && Array.isArray(wire[1])) {
    if (wire[0] === 'set') return setOf(wire[1].map(decodeAtom));
    if (wire[0] === 'map') return mapOf(wire[1].map(decodePair));
  }
  return setOf([decodeAtom(wire)]);
}

/** Applies an `update2` difference to a column that can hold more than one element. */
export function applyDifference(old: Datum, difference: Datum): Datum {
  if (old.kind === 'set' && difference.kind === 'set') {
    const atoms = new Set(old.atoms);
    for (const atom of difference.atoms) if (!atoms.delete(atom)) atoms.add(atom);
    return setOf([...atoms]);
  }
  if (old.kind === 'map' && difference.kind === 'map') {
    const pairs = new Map(Object.entries(old.pairs));
    for (const [key, value] of Object.entries(difference.pairs)) {
      if (pairs.get(key) === value) pairs.delete(key);
      else pairs.set(key, value);
    }
    return mapOf(pairs);
  }
  throw new OvsdbFormatError(`A ${old.kind} cannot be changed by a ${difference.kind}.`);
}

function setOf(atoms: Atom[]): Datum {
  return { kind: 'set', atoms: atoms.sort((a, b) => (a < b ? -1 : a > b ? 1 : 0)) };
}

function mapOf(pairs: Iterable<[string, string]>): Datum {
  return { kind: 'map', pairs: Object.freeze(Object.fromEntries(pairs)) };
}

function decodeAtom(wire: unknown): Atom {
  if (typeof wire === 'string' || typeof wire === 'number' || typeof wire === 'boolean') return wire;
  if (isPair(wire) && wire[0] === 'uuid' && typeof wire[1] === 'string') return wire[1];
  throw new OvsdbFormatError('A column holds something that is not an OVSDB value.');
}

function decodePair(wire: unknown): [string, string] {
  if (!isPair(wire)) throw new OvsdbFormatError('A map holds something that is not a pair.');
  return [String(decodeAtom(wire[0])), String(decodeAtom(wire[1]))];
}

function isPair(wire: unknown): wire is [unknown, unknown] {
  return Array.isArray(wire) && wire.length === 2;
}
