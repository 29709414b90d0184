// Bundles web/ into the script and the style that the server puts into the console's page.
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const licence = readFileSync('node_modules/preact/LICENSE', 'utf8');
await build({
  entryPoints: ['web/main.tsx', 'web/style.css'],
  outdir: 'dist/console',
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2022',
  banner: { js: `/*! Holds Preact.\n\n${licence}*/` },
  logLevel: 'warning',
});
