import { readFileSync } from 'node:fs';
import { Command, Option } from 'commander';
import { z } from 'zod';
import { ROLES } from '../model/caller.js';
import { exitWith } from './exit.js';

const manifest = z
  .object({ version: z.string() })
  .parse(JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')));

const program = new Command('culvert')
  .description("Site-to-site IPsec VPN as a service, with OpenStack's VPNaaS API.")
  .version(manifest.version)
  .enablePositionalOptions()
  .showHelpAfterError('Add --help to see the usage.')
  .addHelpText('after', '\nTo see a tunnel come up, with nothing to set up or clean up: culvert demo');

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];
const provider = (): Option => new Option('--provider <name>', 'where tunnels run').choices(['l3']).default('l3');

/** A command that reads the configuration. */
function configured(name: string): Command {
  return program
    .command(name)
    .option(
      '--state-dir <dir>',
      'where the database, keys and daemons live (default: $CULVERT_STATE_DIR or /var/lib/culvert)',
    )
    .option('--config-file <file>', 'an INI file; repeatable, and later ones win', collect)
    .option('--host <name>', "this host's name as an agent (default: the host name)")
    .option('--listen <addr:port>', 'where the API listens (default: 127.0.0.1:9696)')
    .option(
      '--bridge-mapping <physnet:bridge>',
      'flat networks on PHYSNET are the existing bridge BRIDGE; repeatable',
      collect,
    );
}

// Each command loads its code when it runs, so that help and `token` start quickly.
program
  .command('demo')
  .summary('connect two throw-away sites and ping across')
  .description(
    "Builds two sites in throw-away namespaces, connects them through the API, pings across, cuts the link and mends it. The host's own network is not touched.",
  )
  .addOption(provider())
  .option('--keep', 'open a shell beside the running tunnel before cleaning up')
  .action((flags) =>
    exitWith(async () => (await import('./lab.js')).launch({ kind: 'demo', keep: Boolean(flags.keep) })),
  );

program
  .command('lab')
  .summary('run a command in an empty throw-away cloud')
  .description(
    'Starts an empty cloud with agents on vpn-host-1 and vpn-host-2, cut off from every other network. Runs COMMAND in it, removes everything, and exits with its status.',
  )
  .usage('[options] [-- COMMAND...]')
  .argument('[command...]', 'what to run (default: a shell)')
  .addOption(provider())
  .passThroughOptions()
  .addHelpText(
    'after',
    `
COMMAND gets NEUTRON_URL, TOKEN_ADMIN, TOKEN_MEMBER, TOKEN_READER, TOKEN_OTHER, and OS_* for an admin.
The physical network "public" is the bridge br-ex.

Example:
  culvert lab -- sh -c 'curl -s -H "X-Auth-Token: $TOKEN_ADMIN" $NEUTRON_URL/v2.0/agents'`,
  )
  .action((command) => exitWith(async () => (await import('./lab.js')).launch({ kind: 'lab', command })));

configured('up')
  .summary('run the server and an agent on this machine')
  .description(
    'Runs the server and an agent in one process, on SQLite. Needs root. SIGTERM stops the process and leaves tunnels up.',
  )
  .addOption(provider())
  .addHelpText('after', '\nExample:\n  sudo culvert up --bridge-mapping public:br-ex --bridge-mapping office:br-lan')
  .action((flags) => exitWith(async () => (await import('./up.js')).up(flags)));

configured('token')
  .summary('print a token for the API')
  .description(
    'Prints a token for the X-Auth-Token header. It lasts an hour unless configured otherwise. Works while the server runs.',
  )
  .requiredOption('--project <id>', 'the project; it need not exist yet')
  .addOption(new Option('--role <role>', 'what the token may do').choices(ROLES).makeOptionMandatory())
  .addHelpText('after', '\nExample:\n  TOKEN=$(sudo culvert token --project acme --role member)')
  .action((flags) => exitWith(async () => (await import('./token.js')).token(flags)));

configured('doctor')
  .summary('check this host and the configuration')
  .description(
    'Checks what "culvert up" needs with the same flags, and says how to fix each finding. Changes nothing. Exits with 1 if something must be fixed.',
  )
  .action((flags) => exitWith(async () => (await import('./doctor.js')).doctor(flags)));

await program.parseAsync();
