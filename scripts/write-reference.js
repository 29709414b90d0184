// Rewrites the option tables in the docs, and the sample configuration. Build first.
import { writeFileSync } from 'node:fs';
import { listOptions } from '../dist/config/options.js';
import { referenceFiles } from './reference.js';

for (const [file, text] of Object.entries(referenceFiles(listOptions()))) {
  writeFileSync(new URL(`../${file}`, import.meta.url), text);
}
