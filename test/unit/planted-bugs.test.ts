import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BUGS, planted } from '../chaos/bugs.js';

test.each(Object.entries(BUGS))("the chaos run's bug %s still has a place in the code", (_, bug) => {
  const source = readFileSync(new URL(`../../dist/${bug.file}`, import.meta.url), 'utf8');
  expect(planted(bug, source)).not.toBe(source);
});
