import type { Read } from './values.js';

export interface Option<T> {
  readonly section: string;
  readonly name: string;
  readonly read: Read<T>;
  readonly default: string;
  /** What it does, in Markdown, for the reference. */
  readonly about: string;
  /** Whether its lines in the files add up, as in oslo's MultiStrOpt. They are read as the lines of one value. */
  readonly repeatable?: true;
  /** For a default that differs from one machine to the next: what the reference and the sample show instead. */
  readonly varies?: { readonly as: string; readonly example: string };
}

/** Gives an option's value. */
export type Get = <T>(option: Option<T>) => T;

export function option<T>(section: string, name: string, read: Read<T>, byDefault = '', about = ''): Option<T> {
  return { section, name, read, default: byDefault, about };
}
