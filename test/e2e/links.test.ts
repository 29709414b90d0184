// Takes about 1 s.
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { removeNamespace } from '../../dist/agent/datapath/links.js';
import { deleteLinks, ip, listLinks } from '../../dist/linux/ip.js';
import { ensureNamespace, namespaceExists } from '../../dist/linux/namespaces.js';
import { commandLine } from '../../dist/linux/run.js';

test('a namespace is removed though one of its links goes just after they were listed', async () => {
  await ensureNamespace('going');
  await ip(undefined, [
    ['link', 'add', 'outer1', 'type', 'veth', 'peer', 'name', 'inner1', 'netns', 'going'],
    ['link', 'add', 'outer2', 'type', 'veth', 'peer', 'name', 'inner2', 'netns', 'going'],
  ]);
  await removeNamespace('going', ({ name }) => {
    if (name === 'inner1') execFileSync(...commandLine('ip', ['link', 'delete', name], 'going'));
    return name.startsWith('inner');
  });
  expect(await namespaceExists('going')).toBe(false);
  expect((await listLinks(undefined)).filter(({ name }) => name.startsWith('outer'))).toEqual([]);
});

test('a link that cannot be deleted is a failure', async () => {
  await ensureNamespace('staying');
  const loopback = (await listLinks('staying')).filter(({ name }) => name === 'lo');
  await expect(deleteLinks('staying', loopback)).rejects.toThrow('ip failed in staying');
});
