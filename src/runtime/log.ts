import { fstatSync } from 'node:fs';
import { type Logger, pino } from 'pino';

export type Log = Logger;
export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent';

/** One JSON object a line on stderr, written at once so that a crash loses nothing. */
export function createLog(level: LogLevel): Log {
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (name) => ({ level: name }) },
      hooks: writesToJournal() ? { streamWrite: withPriority } : {},
    },
    pino.destination({ fd: 2, sync: true }),
  );
}

/** A child inherits the variable also when its stderr goes elsewhere, so systemd puts the stream's identity in it. */
function writesToJournal(): boolean {
  const { dev, ino } = fstatSync(2, { bigint: true });
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`;
}

const SYSLOG_PRIORITIES: Readonly<Record<string, number>> = { fatal: 2, error: 3, warn: 4, info: 6, debug: 7 };

/** The journal takes the prefix off again, and files the line under that priority. */
function withPriority(line: string): string {
  const level = /^{"level":"(\w+)"/.exec(line)?.[1] ?? '';
  return `<${SYSLOG_PRIORITIES[level] ?? 6}>${line}`;
}

/** Keeps the text of each warning and error in `messages`, and writes nothing. */
export function createRecorder(messages: string[]): Log {
  return pino({ level: 'warn' }, { write: (line) => messages.push(String(JSON.parse(line).msg)) });
}
