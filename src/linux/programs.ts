/** Finds the programs that Culvert runs, and knows where to get them. */
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { SetupError } from '../runtime/failure.js';

export const STRONGSWAN_PACKAGES =
  'strongswan-charon strongswan-swanctl libcharon-extra-plugins libstrongswan-standard-plugins libstrongswan-extra-plugins';

/** Each program's Debian packages. */
const PACKAGES = {
  addconn: 'libreswan',
  algparse: 'libreswan',
  certutil: 'libnss3-tools',
  charon: STRONGSWAN_PACKAGES,
  ethtool: 'ethtool',
  flock: 'util-linux',
  haproxy: 'haproxy',
  ip: 'iproute2',
  keepalived: 'keepalived',
  mariadbd: 'mariadb-server',
  mount: 'mount',
  nft: 'nftables',
  nsenter: 'util-linux',
  openssl: 'openssl',
  'ovn-controller': 'ovn-host',
  'ovn-northd': 'ovn-central',
  'ovn-sbctl': 'ovn-common',
  'ovs-vsctl': 'openvswitch-switch',
  'ovs-vswitchd': 'openvswitch-switch',
  'ovsdb-client': 'openvswitch-common',
  'ovsdb-server': 'openvswitch-switch',
  'ovsdb-tool': 'openvswitch-switch',
  ping: 'iputils-ping',
  pluto: 'libreswan',
  setpriv: 'util-linux',
  sh: 'dash',
  tcpdump: 'tcpdump',
  umount: 'mount',
  unshare: 'util-linux',
  whack: 'libreswan',
} as const;

export type Program = keyof typeof PACKAGES;

/** An ordinary user's PATH lacks the first two; distributions keep IKE daemons in the others. */
const OTHER_FOLDERS = ['/usr/sbin', '/sbin', '/usr/lib/ipsec', '/usr/libexec/ipsec', '/usr/libexec/strongswan'];

const found = new Map<Program, string>();

export function findProgram(program: Program): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter).filter(Boolean), ...OTHER_FOLDERS];
  const path = found.get(program) ?? folders.map((folder) => join(folder, program)).find(isExecutable);
  if (path) found.set(program, path);
  return path;
}

export function pathOf(program: Program): string {
  const path = findProgram(program);
  if (!path) throw new SetupError(`${program} is not installed. ${howToInstall([program])}`);
  return path;
}

export function howToInstall(programs: readonly Program[]): string {
  const packages = new Set(programs.map((program) => PACKAGES[program]));
  return `Run: sudo apt-get install --no-install-recommends ${[...packages].join(' ')}`;
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
