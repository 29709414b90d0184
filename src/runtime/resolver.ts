import { lookup } from 'node:dns/promises';
import { within } from './wait.js';

/** The addresses of a host name; none if it does not resolve in time. */
export type Resolver = (name: string) => Promise<string[]>;

export const systemResolver: Resolver = async (name) => {
  try {
    return (await within('the resolver', 3000, lookup(name, { all: true }))).map((found) => found.address);
  } catch {
    return [];
  }
};
