// A cluster of the release, with two servers, two hosts and two sites.
import { createSite } from '../../dist/lab/provisioning.js';
import { newCloud } from '../support/tunnels.js';
import { CONFIG, Installation } from './installation.js';

/** Under `l3` the second site's router is HA. Under `ovn` each site's guest is on a host of its own. */
export async function newReleasedCluster(provider) {
  const installation = new Installation();
  const cloud = await newCloud({ provider, cluster: true, config: CONFIG, binOf: installation.binOf });
  const plans = [
    { name: 'site a', guest: 'host-a', cidr: '10.1.0.0/24' },
    { name: provider === 'l3' ? 'the HA site' : 'site b', guest: 'host-b', cidr: '10.1.1.0/24', ha: provider === 'l3' },
  ];
  if (provider === 'l3') await cloud.addLans();
  const sites = [];
  for (const [index, { ha = false, ...plan }] of plans.entries()) {
    const subnetIds =
      provider === 'l3'
        ? [cloud.subnets[index === 0 ? 'a' : 'b']]
        : await cloud.addOverlay(cloud.lab.hosts[index], plan.guest, [`10.1.${index}.`]);
    sites.push({ ...plan, ...(await createSite(cloud.api, plan.name, cloud.wan.id, subnetIds, { ha })) });
  }
  return { cloud, installation, sites };
}
