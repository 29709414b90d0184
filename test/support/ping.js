import { onTestFinished } from 'vitest';
import { parsePing } from '../../dist/lab/topology.js';
import { waitFor } from '../../dist/runtime/wait.js';
import { start } from './culvert.js';

/** A ping in the background, until the test ends or calls `stop`. That gives the sequence numbers that got no reply. */
export async function startPing(namespace, address) {
  const { child, output, done, says } = start('ip', ['netns', 'exec', namespace, 'ping', '-n', '-i', '0.01', address]);
  const replies = () => [...output.stdout.matchAll(/bytes from .*icmp_seq=(\d+)/g)].map(([, number]) => Number(number));
  onTestFinished(() => void child.kill());
  await says(/bytes from/);
  return {
    async stop() {
      // Replies from after this moment show that every earlier request has had its chance.
      const before = replies().length;
      await waitFor('more replies', () => replies().length >= before + 5, { timeoutMs: 60_000 });
      child.kill('SIGINT');
      const { sent } = parsePing((await done).stdout);
      const seen = new Set(replies());
      const first = Math.min(...seen);
      const lost = Array.from({ length: Math.max(...seen) - first }, (_, index) => first + index).filter(
        (number) => !seen.has(number),
      );
      return { sent, lost };
    },
  };
}
