/** The inner half of `lab` and `demo`. It needs no clean-up of its own: the sandbox ends with it. */
import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import { loadConfig } from '../config/load.js';
import { Client } from '../lab/client.js';
import { DEMO_BRIDGES, runDemo } from '../lab/demo.js';
import { ENDING_SIGNALS, exitStatus, requireSandbox } from '../lab/sandbox.js';
import { Topology } from '../lab/topology.js';
import { codeOf, messageOf } from '../runtime/failure.js';
import { createLog } from '../runtime/log.js';
import { checkDataPlane, describeEsp, refuseFailures } from './checks.js';
import { exitWith } from './exit.js';
import { errand } from './lab-errand.js';
import { type Box, startBox } from './one-box.js';

const STATE_DIR = '/run/culvert';
const LAB_BRIDGES = new Map([['public', 'br-ex']]);

let command: ChildProcess | undefined;
for (const name of ENDING_SIGNALS) {
  process.on(name, () => (command ? command.kill(name) : process.exit(128 + constants.signals[name])));
}

await exitWith(async () => {
  requireSandbox();
  const wish = errand.parse(JSON.parse(process.argv[2] ?? ''));
  const { esp, findings } = await checkDataPlane('auto');
  refuseFailures(findings);
  const config = {
    ...loadConfig({ stateDir: STATE_DIR }),
    bridgeMappings: wish.kind === 'demo' ? DEMO_BRIDGES : LAB_BRIDGES,
  };
  const box = await startBox(config, ['vpn-host-1', 'vpn-host-2'], esp, createLog('warn'));
  const env = await environmentOf(box);

  if (wish.kind === 'lab') {
    await new Topology().addBridges([...LAB_BRIDGES.values()]);
    const leave = wish.command.length === 0 ? ' Leave the shell to remove it.' : '';
    process.stderr.write(`culvert: the lab is ready at ${box.url}. ${describeEsp(esp)}${leave}\n`);
    return runCommand(wish.command, env);
  }

  const print = (line: string): void => void process.stdout.write(`${line}\n`);
  print(`Culvert runs in throw-away namespaces. ${describeEsp(esp)}\n`);
  const interlude = async (): Promise<void> => {
    print(
      `\nThe tunnel is up, and the API is at $NEUTRON_URL, with $TOKEN_ADMIN. Try: ip netns exec host-west ping 10.2.0.10`,
    );
    print(process.stdin.isTTY ? 'Leave this shell to clean up.' : 'Press Ctrl-C to clean up.');
    // With no terminal there is nobody to leave a shell; the box keeps the process alive until a signal comes.
    await (process.stdin.isTTY ? runCommand([], env) : new Promise(() => undefined));
  };
  await runDemo({
    admin: new Client(box.url, env.TOKEN_ADMIN ?? ''),
    print,
    interlude: wish.keep ? interlude : undefined,
  });
  return 0;
});

async function environmentOf(box: Box): Promise<NodeJS.ProcessEnv> {
  const admin = await box.tokenFor({ projectId: 'admin', role: 'admin' });
  return {
    // Settings for a real cloud, or for a proxy that cannot be reached from here, would mislead clients.
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^OS_|^(https?|all)_proxy$/i.test(name))),
    CULVERT_STATE_DIR: STATE_DIR,
    NEUTRON_URL: box.url,
    TOKEN_ADMIN: admin,
    TOKEN_MEMBER: await box.tokenFor({ projectId: 'demo', role: 'member' }),
    TOKEN_READER: await box.tokenFor({ projectId: 'demo', role: 'reader' }),
    TOKEN_OTHER: await box.tokenFor({ projectId: 'other', role: 'member' }),
    OS_AUTH_TYPE: 'admin_token',
    OS_ENDPOINT: box.url,
    OS_TOKEN: admin,
  };
}

/** Without a command, a shell. The statuses of one that cannot be run are those that a shell gives. */
async function runCommand(
  [file = process.env.SHELL || 'sh', ...args]: readonly string[],
  env: NodeJS.ProcessEnv,
): Promise<number> {
  try {
    command = spawn(file, args, { stdio: 'inherit', env });
    return await exitStatus(command);
  } catch (error) {
    const missing = codeOf(error) === 'ENOENT';
    process.stderr.write(`culvert: cannot run ${file}: ${missing ? 'it was not found' : messageOf(error)}.\n`);
    return missing ? 127 : 126;
  } finally {
    command = undefined;
  }
}
