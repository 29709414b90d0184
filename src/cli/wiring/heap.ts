import { setFlagsFromString } from 'node:v8';

/** On a machine with much memory, V8 would let the heap grow to four times what is in use before it collects. */
export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=50');
}

/** For an agent, which forks for each daemon that it starts. A fork takes longer the more memory there is. */
export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}
