/** Asks the kernel what AppArmor's loaded profiles allow. Needs root. */
import { open, readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { unlessMissing } from '../runtime/failure.js';

const FOLDER = '/sys/kernel/security/apparmor';
const FILE_CLASS = '\x02';
const READ_AND_WRITE = 0x6;

/** The name of the profile that is enforced on a program, if there is one. */
export async function enforcedProfile(program: string): Promise<string | undefined> {
  return findEnforced((await unlessMissing(readFile(`${FOLDER}/profiles`, 'utf8'))) ?? '', program);
}

/** A profile is named after its program, with or without the path. */
export function findEnforced(profiles: string, program: string): string | undefined {
  return [...profiles.matchAll(/^(.+) \((?:enforce|kill)\)$/gm)]
    .map(([, name = '']) => name)
    .find((name) => basename(name) === program);
}

export async function mayReadAndWrite(profile: string, path: string): Promise<boolean> {
  const query = await open(`${FOLDER}/.access`, 'r+');
  try {
    await query.write(`label\0${profile}\0${FILE_CLASS}${path}`);
    const { buffer, bytesRead } = await query.read();
    return allowsReadAndWrite(buffer.toString('utf8', 0, bytesRead));
  } finally {
    await query.close();
  }
}

export function allowsReadAndWrite(answer: string): boolean {
  const [, allow, deny] = /^allow (0x[\da-f]+)\ndeny (0x[\da-f]+)\n/.exec(answer) ?? [];
  if (!allow || !deny) throw new Error(`AppArmor's answer is not understood: ${answer.trim()}`);
  return (Number(allow) & ~Number(deny) & READ_AND_WRITE) === READ_AND_WRITE;
}
