import { IpMonitor } from '../../../linux/ip-monitor.js';

/** One `ip monitor` in the host's namespace for all routers. It runs while any of them listens. */
export class HostMonitor<Listener> {
  readonly listeners: Map<string, Listener> = new Map();
  readonly #objects: 'link' | 'neigh';
  readonly #onLine: (line: string) => void;
  #monitor: IpMonitor | undefined;

  /** `onLine` gets an empty line when some may have been missed. */
  constructor(objects: 'link' | 'neigh', onLine: (line: string) => void) {
    this.#objects = objects;
    this.#onLine = onLine;
  }

  add(key: string, listener: Listener): void {
    this.listeners.set(key, listener);
    if (!this.#monitor) this.#start();
  }

  delete(key: string): void {
    this.listeners.delete(key);
    if (this.listeners.size > 0) return;
    this.#monitor?.stop();
    this.#monitor = undefined;
  }

  #start(): void {
    this.#monitor = new IpMonitor(undefined, ['-oneline', 'monitor', this.#objects], (line) => {
      if (line === '') this.#start();
      this.#onLine(line);
    });
  }
}
