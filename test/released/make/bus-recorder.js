// Stands between the lab's server and its agents, and notes every message with its answer.
import { once } from 'node:events';
import { renameSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { createInterface } from 'node:readline';

/** The keys of a value at every depth, and its reasons, without its ids and numbers. */
function shapeOf(value, key) {
  if (value === null || typeof value !== 'object') {
    return ['status', 'reason', 'ha_state'].includes(key) || typeof value === 'boolean' || !value
      ? value
      : typeof value;
  }
  const parts = Object.entries(value).map(([name, each]) => {
    const label = /^(\d+|[\da-f-]{36})$/.test(name) ? '' : name;
    return `${label}:${shapeOf(each, name)}`;
  });
  return `{${[...new Set(parts)].sort()}}`;
}

/** Call it once the server listens at `path`, and before any agent starts. */
export async function recordBus(path) {
  const messages = [];
  renameSync(path, `${path}.server`);
  const proxy = createServer((agent) => {
    const server = connect(`${path}.server`);
    const calls = new Map();
    const relay = (source, sink, from, to) => {
      source.on('error', () => undefined).on('close', () => sink.destroy());
      const lines = createInterface({ input: source }).on('error', () => undefined);
      lines.on('line', (line) => {
        const { kind, id, topic, method, args, result, error } = JSON.parse(line);
        if (kind === 'call') calls.set(`${from} ${id}`, { from, topic, method, args });
        if (kind === 'answer' && error === undefined) messages.push({ ...calls.get(`${to} ${id}`), result });
        sink.write(`${line}\n`);
      });
    };
    relay(agent, server, 'agent', 'server');
    relay(server, agent, 'server', 'agent');
  }).listen(path);
  await once(proxy, 'listening');
  return {
    /** The last message of each shape. Of the large answers with a router, only the last for each host and router. */
    distinct() {
      const keyOf = (message) =>
        message.result?.routing ? JSON.stringify(message.args) : `${message.method} ${shapeOf(message)}`;
      return [...new Map(messages.map((message) => [keyOf(message), message])).values()];
    },
    close: () => proxy.close(),
  };
}
