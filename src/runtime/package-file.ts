import { fileURLToPath } from 'node:url';

/** The path of a file of Culvert's own. This module is two folders down in the source, the build and the bundle alike. */
export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}
