/** The counters of the kernel's SAs. Their keys are never asked for. */
import { run } from './run.js';

export interface KernelSa {
  /** Eight hex digits. */
  readonly spi: string;
  readonly to: string;
  readonly packets: number;
  readonly bytes: number;
}

/** The arguments with which `ip` prints a line for each SA that is added or removed. */
export const WATCH_KERNEL_SAS = ['-statistics', 'xfrm', 'monitor', 'nokeys', 'SA'];

export async function listKernelSas(namespace: string): Promise<KernelSa[]> {
  const text = await run('ip', ['-oneline', '-statistics', 'xfrm', 'state', 'list', 'nokeys'], { namespace });
  return text.split('\n').flatMap((line) => parseKernelSa(line) ?? []);
}

export function parseKernelSa(line: string): KernelSa | undefined {
  const [, to, spi, bytes, packets] =
    /\bdst ([\da-f.:]+).*? spi 0x([\da-f]{8}).*lifetime current:\D*(\d+)\(bytes\), (\d+)\(packets\)/.exec(line) ?? [];
  return to && spi ? { spi, to, packets: Number(packets), bytes: Number(bytes) } : undefined;
}
