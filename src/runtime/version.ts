import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { packageFile } from './package-file.js';

const manifest = z.object({ version: z.string() }).parse(JSON.parse(readFileSync(packageFile('package.json'), 'utf8')));

/** This release's number, for people to read. What a server or an agent can do is told by its features. */
export const VERSION: string = manifest.version;
