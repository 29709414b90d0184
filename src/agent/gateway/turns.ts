/**
 * Lets the projects of a host take turns at building gateways. Each project may always build one. It may build more only
 * while the host has room, so a project with many routers delays its own and hardly anyone else's.
 *
 * A build may wait for a daemon or a disk that hangs, or for the gateways that arrive with it. So there is also room for
 * one more whenever the agent has little to do, and in any case once a second.
 */
const AT_ONCE = 4;
const LOOK_EVERY_MS = 20;
const LONGEST_PAUSE_MS = 1000;
/** The agent counts as busy from this utilisation of its event loop. */
const BUSY = 0.3;

export class BuildTurns {
  /** How many builds each project is running. */
  readonly #running = new Map<string, number>();
  /** By project. The first is served next. */
  readonly #waiting = new Map<string, (() => void)[]>();
  #total = 0;
  #lastStart = 0;
  #timer: NodeJS.Timeout | undefined;

  async take<T>(project: string, build: () => Promise<T>): Promise<T> {
    await new Promise<void>((start) => {
      this.#waiting.set(project, [...(this.#waiting.get(project) ?? []), start]);
      this.#startDue(project);
    });
    try {
      return await build();
    } finally {
      this.#count(project, -1);
      this.#startDue(project);
    }
  }

  /** `project` has just begun to wait, or has ended a build. */
  #startDue(project: string): void {
    if (!this.#running.has(project)) this.#start(project);
    while (this.#total < AT_ONCE && this.#waiting.size > 0) this.#startNext();
    this.#watchLoad();
  }

  #watchLoad(): void {
    if (this.#timer || this.#waiting.size === 0) return;
    const before = performance.eventLoopUtilization();
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      const idle = performance.eventLoopUtilization(before).utilization < BUSY;
      if (idle || performance.now() - this.#lastStart >= LONGEST_PAUSE_MS) this.#startNext();
      this.#watchLoad();
    }, LOOK_EVERY_MS);
  }

  #startNext(): void {
    const [project] = this.#waiting.keys();
    if (project !== undefined) this.#start(project);
  }

  #start(project: string): void {
    const [start, ...rest] = this.#waiting.get(project) ?? [];
    if (!start) return;
    this.#waiting.delete(project);
    if (rest.length > 0) this.#waiting.set(project, rest);
    this.#count(project, 1);
    this.#lastStart = performance.now();
    start();
  }

  #count(project: string, change: number): void {
    const count = (this.#running.get(project) ?? 0) + change;
    if (count > 0) this.#running.set(project, count);
    else this.#running.delete(project);
    this.#total += change;
  }
}
