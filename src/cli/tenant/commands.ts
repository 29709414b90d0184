/** The commands for whoever owns connections. They use only the API. */
import { type Command, Option } from 'commander';
import { STRONG_PROPOSAL } from '../../client/new-connection.js';
import { PEER_FORMATS } from '../../ipsec/peer-config/names.js';
import { collect, seconds } from '../terminal/arguments.js';
import { exitWith } from '../terminal/exit.js';

const CONNECTION = ['<connection>', 'its name or id'] as const;

export function addTenantCommands(program: Command): void {
  const command = (name: string): Command =>
    program
      .command(name)
      .option('--os-cloud <name>', 'the cloud in clouds.yaml (default: $OS_CLOUD)')
      .option('--url <url>', "the API (default: the catalog's)")
      .option('--state-dir <dir>', 'without OS_* variables, log in with the clouds.yaml of this server')
      .option('--json', 'print JSON');
  const withPeerConfig = (name: string): Command =>
    command(name)
      .addOption(new Option('--format <name>', 'for which kind of peer').choices(PEER_FORMATS).default('sheet'))
      .option('--output-dir <dir>', "save the peer's files there rather than print them");

  withPeerConfig('connect')
    .summary('make a connection, with all that it needs')
    .description(
      "Makes the policies, endpoint groups, VPN service and connection, waits until the tunnel is up or only the peer is missing, and prints the peer's settings. If anything fails, it deletes what it made.",
    )
    .argument('<name>', 'for all that is made')
    .requiredOption('--peer <address>', "the peer's public address or name")
    .requiredOption('--peer-cidr <cidr>', 'a subnet behind the peer; repeatable', collect)
    .option('--router <router>', 'its name or id (default: the only one with a gateway)')
    .option('--subnet <subnet>', "a local subnet's name, id or CIDR; repeatable (default: all the router's)", collect)
    .option('--peer-id <id>', "the peer's identity (default: its address)")
    .option('--local-id <id>', "the gateway's identity (default: its address)")
    .option('--external-ip <address>', "under ovn, for admins: the gateway's address; one for each family", collect)
    .option('--psk-file <file>', 'read the key there, or with - from stdin (default: a new one of 256 bits)')
    .addOption(new Option('--ike-version <version>').choices(['v1', 'v2']).default('v2'))
    .option('--encryption <cipher>', `(default: ${STRONG_PROPOSAL.encryption_algorithm}, or aes-256 with v1)`)
    .option('--hash <hash>', `(default: ${STRONG_PROPOSAL.auth_algorithm})`)
    .option('--group <group>', `the Diffie-Hellman group (default: ${STRONG_PROPOSAL.pfs})`)
    .option('--response-only', 'leave it to the peer to start the tunnel')
    .option('--wait <seconds>', 'fail, and undo, unless the tunnel is up by then', seconds)
    .addHelpText(
      'after',
      '\nExample:\n  culvert connect branch --peer 203.0.113.10 --peer-cidr 10.2.0.0/24 --format strongswan',
    )
    .action((name, flags) => exitWith(async () => (await import('./connect.js')).connectSite(name, flags)));

  command('status')
    .summary('list the connections, and why any is down')
    .option('--watch', 'go on showing changes, until Ctrl-C')
    .option('--hosts', 'list the servers and agents with their versions instead (for admins)')
    .action((flags) => exitWith(async () => (await import('./status.js')).status(flags)));

  command('explain')
    .summary('find the step at which a connection is stuck')
    .description(
      'Walks from the API to the peer, and names the first broken step and its fix. Exits with 2 if there is one.',
    )
    .argument(...CONNECTION)
    .action((name, flags) => exitWith(async () => (await import('./explain.js')).explain(name, flags)));

  withPeerConfig('peer-config')
    .summary("print the settings for a connection's far end")
    .argument(...CONNECTION)
    .action((name, flags) => exitWith(async () => (await import('./peer-config.js')).showPeerConfig(name, flags)));

  command('reset')
    .summary("close a connection's SAs and negotiate them again")
    .argument(...CONNECTION)
    .action((name, flags) => exitWith(async () => (await import('./explain.js')).reset(name, flags)));
}
