/** The commands for whoever owns connections. They use only the API. */

import { type Command, Option } from 'commander';
import { PEER_FORMATS } from '../../ipsec/peer-config/names.js';
import { STATUSES } from '../../model/status.js';
import { collect, onlyOnce, seconds } from '../terminal/arguments.js';
import { exitWith } from '../terminal/exit.js';
import { CERTIFICATE_FLAGS, requestOptions } from './certificate-options.js';
import { addSettingOptions } from './setting-options.js';

const CONNECTION = ['<connection>', 'its name or id'] as const;

const ROUTER = ['--router <router>', 'its name or id (default: the only one with a gateway)'] as const;
/** The flags that conflict with `--from`: the file gives their value, AWS lacks them, or they would print the keys. */
const NOT_WITH_FILE = [
  ...['peer', 'peerId', 'description', 'pskFile', 'nextPskFile', 'preset', 'protocol', 'encapsulation', 'ikeMode'],
  ...['tunnelType', 'localInside', 'peerInside', 'peerAsn', 'localAsn', 'bgpPasswordFile', 'bfd'],
  ...['format', 'outputDir', 'ppkId', 'ppkFile', ...CERTIFICATE_FLAGS],
];

const STATUS_FILTERS = ['project', 'router', 'onHost', 'name', 'status', 'reason'];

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

  const connect = withPeerConfig('connect')
    .summary('make a connection, with all that it needs')
    .description(
      "Makes the policies, endpoint groups, VPN service and connection, waits until the tunnel is up or only the peer is missing, and prints the peer's settings. If anything fails, it deletes what it made. If the router has a connection with this name already, it makes no other, and fails if a flag differs from that connection. It needs --peer or --from, and --peer-cidr.",
    )
    .argument('<name>', 'for all that is made')
    .option(...ROUTER)
    .addOption(
      onlyOnce(
        new Option(
          '--from <file>',
          'make NAME-1 and NAME-2 from what aws ec2 describe-vpn-connections prints; - is stdin',
        ).conflicts(NOT_WITH_FILE),
      ),
    )
    .option('--vpn-connection <id>', 'with --from, which one of several: its id or Name tag')
    .addOption(
      new Option(
        '--redundant',
        'under ovn: make NAME-1 and NAME-2, on two gateways; repeat --peer, the identities and the inside addresses for the second',
      ).conflicts(['from', 'gatewayIndex', 'description']),
    )
    .addOption(
      onlyOnce(
        new Option('--gateway-index <index>', 'under ovn: 1 is the second gateway (default: 0)').choices(['0', '1']),
      ),
    )
    .option('--external-ip <address>', "under ovn, for admins: the gateway's address; one for each family", collect)
    .option('--wait <seconds>', 'fail, and undo, unless the tunnel is up by then', seconds);
  addSettingOptions(connect, 'new')
    .addHelpText(
      'after',
      `
Examples:
  culvert connect branch --peer 203.0.113.10 --peer-cidr 10.2.0.0/24 --format strongswan
  culvert connect azure --preset azure --peer 203.0.113.20 --peer-cidr 10.3.0.0/16 --psk-file azure.key
  culvert connect kiosk --peer %any --peer-id kiosk.example.org --peer-cidr 10.4.0.0/24
  culvert connect core --peer 203.0.113.30 --peer-cidr 10.16.0.0/12 --peer-asn 64512 \\
    --local-inside 169.254.10.2/30 --peer-inside 169.254.10.1
  culvert connect plant --redundant --peer 203.0.113.40 --peer 203.0.113.41 --peer-cidr 10.5.0.0/16
  culvert connect bank --peer 203.0.113.50 --peer-id vpn.bank.example --peer-cidr 10.6.0.0/24 \\
    --cert-subject 'O=Example, CN=gateway' --peer-ca-file bank-ca.pem
  culvert connect aws --from vpn.json --peer-cidr 172.31.0.0/16`,
    )
    .action((name, flags) => exitWith(async () => (await import('./connect.js')).connectSite(name, flags)));

  const set = command('set')
    .summary('change a connection')
    .description(
      'Changes what the flags name, and waits until the agent has applied it. A list replaces the old list. Policies and endpoint groups are replaced by new ones, and the old ones are deleted if connect or set made them. If the API refuses anything, the connection stays as it was. Exits with 2 if the change is stored but does not run.',
    )
    .argument(...CONNECTION)
    .option('--name <name>', 'a new name')
    .option('--wait <seconds>', 'exit with 2 unless the tunnel is up by then', seconds);
  addSettingOptions(set, 'existing')
    .addHelpText(
      'after',
      `
Examples:
  culvert set branch --peer-cidr 10.2.0.0/24,10.2.1.0/24 --pfs group20,none
  culvert set branch --new-next-psk       # then give the peer what culvert peer-config prints, and:
  culvert set branch --promote-next-psk
  culvert set bank --cert-file renewed.pem`,
    )
    .action((name, flags) => exitWith(async () => (await import('./set.js')).setConnection(name, flags)));

  command('disconnect')
    .summary('delete a connection, with what connect made for it')
    .description(
      'Deletes the connection, and then those of its policies, endpoint groups, certificate and VPN service that connect or set made and nothing else uses. The name that was given to connect --from or --redundant stands for both tunnels. A second gateway goes with its last connection.',
    )
    .argument(...CONNECTION)
    .option('--keep-service', "keep the VPN service, and so the gateways' addresses")
    .action((name, flags) => exitWith(async () => (await import('./disconnect.js')).disconnect(name, flags)));

  command('address')
    .summary("print the gateway's public address, for setting up a peer first")
    .description('Makes a VPN service if the router has none, since that holds the address. Disconnect leaves it.')
    .option(...ROUTER)
    .option('--ipv6', 'print the IPv6 address')
    .option('--redundant', "under ovn: print both gateways' addresses, and add the second gateway if need be")
    .action((flags) => exitWith(async () => (await import('./address.js')).showAddress(flags)));

  command('status')
    .summary('list the connections, and why any is down')
    .option('--watch', 'go on showing changes, until Ctrl-C')
    .option(
      '--details',
      "also ask each connection's agent for the key in use, standby, partial pairs, BGP and warnings",
    )
    .option('--project <project>', "only this project's, by name or id")
    .option('--router <router>', "only this router's, by name or id")
    .option('--on-host <host>', 'only those whose router is on this host (for admins)')
    .option('--name <text>', 'only those with this text in their name, in any case')
    .addOption(
      new Option('--status <status...>', 'only those with one of these').choices([...STATUSES, 'PENDING_UPDATE']),
    )
    .option('--reason <reason...>', 'only those with one of these reasons, such as peer_unreachable')
    .addOption(
      new Option('--hosts', 'list the servers and agents with their versions instead (for admins)').conflicts(
        STATUS_FILTERS,
      ),
    )
    .action((flags) => exitWith(async () => (await import('./status.js')).status(flags)));

  command('explain')
    .summary('find the step at which a connection is stuck')
    .description(
      'Walks from the API to the peer, and names the first broken step and its fix. Exits with 2 if there is one.',
    )
    .argument(...CONNECTION)
    .action((name, flags) => exitWith(async () => (await import('./explain.js')).explain(name, flags)));

  command('routes')
    .summary('list the prefixes that a BGP connection has learned, rejected and advertised')
    .argument(...CONNECTION)
    .action((name, flags) => exitWith(async () => (await import('./routes.js')).listRoutes(name, flags)));

  withPeerConfig('peer-config')
    .summary("print the settings for a connection's far end")
    .argument(...CONNECTION)
    .action((name, flags) => exitWith(async () => (await import('./peer-config.js')).showPeerConfig(name, flags)));

  const csr = command('csr')
    .summary("print a certificate's request, for your CA to sign")
    .description(
      'With --cert-subject it makes a new certificate with this name and a new key, which no connection uses yet.',
    )
    .argument('<certificate>', 'its name or id, or the name of a connection that uses it')
    .action((name, flags) => exitWith(async () => (await import('./stored-certificates.js')).showRequest(name, flags)));
  for (const option of requestOptions()) csr.addOption(onlyOnce(option));

  command('certificates')
    .summary('list the certificates, with when they expire and which connections use them')
    .action((flags) => exitWith(async () => (await import('./stored-certificates.js')).listCertificates(flags)));

  command('delete-certificate')
    .summary('delete a certificate that no connection uses, with its private key')
    .argument('<certificate>', 'its name or id')
    .action((name, flags) =>
      exitWith(async () => (await import('./stored-certificates.js')).deleteCertificate(name, flags)),
    );

  command('reset')
    .summary("close a connection's SAs and negotiate them again")
    .argument(...CONNECTION)
    .action((name, flags) => exitWith(async () => (await import('./explain.js')).reset(name, flags)));
}
