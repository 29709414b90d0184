import { expect, test } from 'vitest';
import { familyIn } from '../../src/linux/distribution.js';
import { howToInstallOn } from '../../src/linux/programs.js';

const APT = 'Run: sudo apt-get install --no-install-recommends iproute2 libnss3-tools';
const DNF = 'Run: sudo dnf install iproute nss-tools';
const ZYPPER = 'Run: sudo zypper install iproute2 mozilla-nss-tools';

test.each([
  ['NAME="Debian GNU/Linux"\nID=debian', APT],
  ['ID=ubuntu\nID_LIKE=debian', APT],
  ['ID=fedora', DNF],
  ['# A comment\nID="rocky"\nID_LIKE="rhel centos fedora"', DNF],
  ['ID="opensuse-leap"\nID_LIKE="suse opensuse"', ZYPPER],
  ["ID='sles'", ZYPPER],
  ['ID=arch\nVARIANT_ID=debian', 'Install ip, certutil.'],
  ['', 'Install ip, certutil.'],
])('the advice fits the os-release %j', (osRelease, advice) => {
  expect(howToInstallOn(familyIn(osRelease), ['ip', 'certutil'])).toBe(advice);
});

test('a package is named once, with the repository that RHEL needs for it', () => {
  const advice = (osRelease) => howToInstallOn(familyIn(osRelease), ['charon', 'mount', 'nsenter']);
  const command = 'Run: sudo dnf install strongswan strongswan-libipsec util-linux';
  expect(advice('ID=fedora')).toBe(command);
  expect(advice('ID="rhel"\nID_LIKE="fedora"')).toBe(`Enable EPEL. ${command}`);
});

test('a program that the distribution has no package for is given by name', () => {
  expect(howToInstallOn('suse', ['pluto', 'nft'])).toBe('Install pluto. Run: sudo zypper install nftables');
});
