/**
 * What signals do to the commands that run until they are stopped.
 *
 * Only SIGTERM and SIGINT stop them. Log rotation and the habits of OpenStack's operators send the others, and Node's
 * defaults are wrong for a service: systemd takes death by SIGHUP for a clean exit, and SIGUSR1 opens a debugger that
 * any local user can connect to.
 */
import { isatty } from 'node:tty';
import type { Config } from '../../config/options.js';
import { messageOf } from '../../runtime/failure.js';
import type { Log, LogLevel } from '../../runtime/log.js';

export function levelOf({ debug }: Config): LogLevel {
  return debug ? 'debug' : 'info';
}

export class Signals {
  readonly stopped: Promise<void>;
  #onUser2: (() => void) | undefined;

  constructor(log: Log, readConfig: () => Config) {
    this.stopped = new Promise((resolve) => process.on('SIGTERM', () => resolve()).on('SIGINT', () => resolve()));
    const ignore = (name: NodeJS.Signals): void => log.info(`Ignored ${name}`);
    process.on('SIGUSR1', ignore).on('SIGUSR2', (name) => {
      const act = this.#onUser2 ?? ignore;
      this.#onUser2 = undefined;
      act(name);
    });
    // On a terminal SIGHUP means that the terminal is gone, and the log with it.
    if (!isatty(2)) process.on('SIGHUP', () => reload(log, readConfig));
  }

  /** Gives the next SIGUSR2 a meaning. */
  onceOnUser2(act: () => void): void {
    this.#onUser2 = act;
  }
}

/** As in OpenStack's services, `debug` is the option that can change at run time. */
function reload(log: Log, readConfig: () => Config): void {
  try {
    log.level = levelOf(readConfig());
    log.info(`Read the configuration again: debug is ${log.isLevelEnabled('debug')}. Other options need a restart.`);
  } catch (error) {
    log.error(`Kept the running configuration. ${messageOf(error)}`);
  }
}
