/** The inner half of `lab` and `demo`. It needs no clean-up of its own: the sandbox ends with it. */
import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import { loadConfig } from '../config/load.js';
import { DEMO_BRIDGES, runDemo } from '../lab/demo.js';
import { Lab } from '../lab/lab.js';
import { ENDING_SIGNALS, exitStatus, requireSandbox } from '../lab/sandbox.js';
import type { Role } from '../model/caller.js';
import { codeOf, messageOf } from '../runtime/failure.js';
import { issueToken } from '../server/identity/tokens.js';
import { Store } from '../server/store/store.js';
import { checkDataPlane, describeEsp, refuseFailures } from './checks.js';
import { exitWith } from './exit.js';
import { errand } from './lab-errand.js';
import { statePath } from './state-dir.js';

const LAB_DIR = '/run/culvert';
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
  const lab = await new Lab({
    dir: LAB_DIR,
    provider: wish.provider,
    cluster: wish.kind === 'lab' && wish.cluster,
    physicalNetworks: wish.kind === 'demo' ? DEMO_BRIDGES : LAB_BRIDGES,
  }).start();
  const env = await environmentOf(lab);

  if (wish.kind === 'lab') {
    const leave = wish.command.length === 0 ? ' Leave the shell to remove it.' : '';
    process.stderr.write(
      `culvert: the lab is ready at ${env.NEUTRON_URL}, with its logs in ${LAB_DIR}. ${describeEsp(esp)}${leave}\n`,
    );
    return runCommand(wish.command, env);
  }

  const print = (line: string): void => void process.stdout.write(`${line}\n`);
  print(`Culvert runs in throw-away namespaces. ${describeEsp(esp)}\n`);
  const interlude = async (): Promise<void> => {
    print(
      `\nThe tunnel is up, and the API is at $NEUTRON_URL, with $TOKEN_ADMIN. Try: ip netns exec host-west ping 10.2.0.10`,
    );
    print(process.stdin.isTTY ? 'Leave this shell to clean up.' : 'Press Ctrl-C to clean up.');
    // With no terminal there is nobody to leave a shell; the lab keeps the process alive until a signal comes.
    await (process.stdin.isTTY ? runCommand([], env) : new Promise(() => undefined));
  };
  await runDemo({
    lab,
    print,
    interlude: wish.keep ? interlude : undefined,
  });
  return 0;
});

async function environmentOf(lab: Lab): Promise<NodeJS.ProcessEnv> {
  const { stateDir, configFile, adminToken, servers, ovn } = lab;
  const store = await Store.open(
    loadConfig({ configFile: [configFile] }).databaseUrl ?? statePath(stateDir, 'database'),
  );
  const tokenFor = (projectId: string, role: Role): Promise<string> => issueToken(store, { projectId, role }, null);
  const tokens = {
    TOKEN_ADMIN: adminToken,
    TOKEN_MEMBER: await tokenFor('demo', 'member'),
    TOKEN_READER: await tokenFor('demo', 'reader'),
    TOKEN_OTHER: await tokenFor('other', 'member'),
  };
  await store.close();
  return {
    // Settings for a real cloud, or for a proxy that cannot be reached from here, would mislead clients.
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^OS_|^(https?|all)_proxy$/i.test(name))),
    ...tokens,
    ...(ovn && { OVN_NB_DB: ovn.northboundRemote, OVN_SB_DB: ovn.southboundRemote }),
    CULVERT_STATE_DIR: stateDir,
    CULVERT_CONFIG_FILE: configFile,
    NEUTRON_URL: servers[0]?.url,
    OS_AUTH_TYPE: 'admin_token',
    OS_ENDPOINT: servers[0]?.url,
    OS_TOKEN: adminToken,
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
