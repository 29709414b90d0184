import { type Logger, pino } from 'pino';

export type Log = Logger;
export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'silent';

/** One JSON object a line on stderr, written at once so that a crash loses nothing. */
export function createLog(level: LogLevel): Log {
  return pino(
    { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    pino.destination({ fd: 2, sync: true }),
  );
}

/** Keeps the text of each warning and error in `messages`, and writes nothing. */
export function createRecorder(messages: string[]): Log {
  return pino({ level: 'warn' }, { write: (line) => messages.push(String(JSON.parse(line).msg)) });
}
