// Makes the fixtures. Every module of Culvert that runs here is the release's, and so are the lab and the fakes.
import { rmSync } from 'node:fs';
import { fixtureFile } from '../release.js';
import { pinBesideNeutron } from './beside-neutron.js';
import { pinCloud } from './cloud.js';
import { pinFailover } from './failover.js';
import { pinSaNames } from './sa-names.js';

const PARTS = {
  'sa-names': pinSaNames,
  'sqlite-l3': (part) => pinCloud(part, 'sqlite', 'l3'),
  'sqlite-ovn': (part) => pinCloud(part, 'sqlite', 'ovn'),
  'sqlite-failover': pinFailover,
  'mariadb-l3': (part) => pinCloud(part, 'mariadb', 'l3'),
  'mariadb-ovn': (part) => pinCloud(part, 'mariadb', 'ovn'),
  'mariadb-neutron': pinBesideNeutron,
};

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = wanted.find((part) => !Object.hasOwn(PARTS, part));
if (unknown) throw new Error(`There is no part ${unknown}. Choose from: ${Object.keys(PARTS).join(', ')}.`);
for (const part of wanted) {
  rmSync(fixtureFile(part), { recursive: true, force: true });
  await PARTS[part](part);
  console.log(`Made ${fixtureFile(part)}`);
}
process.exit(0);
