// Runs a command cut off from the host's network, in the same kind of sandbox as `culvert lab`.
import { exitWith } from '../dist/cli/terminal/exit.js';
import { runInSandbox } from '../dist/lab/sandbox.js';

await exitWith(() => runInSandbox(process.argv.slice(2)));
