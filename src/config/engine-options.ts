/** The options that choose the IKE engine and the ESP implementation. */
import { ENGINES, type EngineName } from '../model/engines.js';
import { type Get, option } from './option.js';
import { listOf, oneOf, type Read } from './values.js';

const engines: Read<EngineName[]> = (text) => {
  const names = listOf(oneOf(ENGINES))(text);
  return [...new Set(names.length > 0 ? names : [oneOf(ENGINES)(text)])];
};

export function engineOptions(get: Get) {
  return {
    engines: get(
      option(
        'culvert',
        'engines',
        engines,
        'strongswan',
        'The [IKE engines](engines.md): `strongswan`, `libreswan` or both. An agent uses its first unless a service asks for another; a server offers each as a flavor.',
      ),
    ),
    esp: get(
      option(
        'culvert',
        'esp',
        oneOf(['auto', 'kernel', 'userspace']),
        'auto',
        'Where strongSwan encrypts: `kernel`, `userspace`, or with `auto` in the kernel if it can. A running daemon keeps the mode that it started with.',
      ),
    ),
  } as const;
}
