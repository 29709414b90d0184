// Loaded into the lab's servers and agents with --import. It changes one module as that is loaded.
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';
import { BUGS } from './bugs.js';

const [file, piece, replacement] = BUGS[new URL(import.meta.url).searchParams.get('bug')];

if (isMainThread) register(import.meta.url);

/** The bundle has no separate modules to change. */
export function resolve(specifier, context, next) {
  return next(specifier.replace('/dist/program/main.js', '/dist/cli/main.js'), context);
}

export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.endsWith(`/dist/${file}`)) return loaded;
  const source = String(loaded.source);
  if (!source.includes(piece)) throw new Error(`${file} no longer has ${piece}`);
  return { ...loaded, source: source.replace(piece, replacement) };
}
