// Vitest's `test`, for a suite of which a run may take only some cases. The others are not declared, rather than skipped.
import { format } from 'node:util';
import { afterAll, test as declare, describe, expect } from 'vitest';

let selection;

/** Like `describe`. With `patterns`, only the tests whose names match one are declared, and each must match some. */
export function describeOnly(title, patterns, body) {
  describe(title, () => {
    const unused = new Set(patterns);
    selection = patterns && { patterns, unused };
    body();
    afterAll(() => expect([...unused], 'patterns that select nothing').toEqual([]));
  });
}

export function test(name, body) {
  const match = selection?.patterns.find((pattern) => pattern.test(name));
  selection?.unused.delete(match);
  if (match || !selection) declare(name, body);
}

test.each = (rows) => (name, body) => {
  for (const row of rows.map((each) => [each].flat()))
    test(format(name, ...row.slice(0, name.match(/%[si]/g).length)), () => body(...row));
};
