/**
 * Neutron's collections that the built-in network core lacks, and that clients list without first asking for an
 * extension. Horizon does so on its pages of ports and floating IPs, and shows an error for a 404. Each list is empty,
 * and nothing can be added to it.
 */
import { z } from 'zod';
import type { Route } from './route.js';

const COLLECTIONS = [
  ['floatingip', 'floating IPs'],
  ['security_group', 'security groups'],
  ['security_group_rule', 'security group rules'],
] as const;

export function emptyCollectionRoutes(): Route[] {
  return COLLECTIONS.map(([resource, title]) => {
    const plural = `${resource}s`;
    return {
      path: `/${plural.replaceAll('_', '-')}`,
      resource,
      GET: {
        action: `list_${plural}`,
        summary: `An empty list, as there are no ${title}`,
        answer: z.object({ [plural]: z.array(z.never()) }),
        run: async () => ({ [plural]: [] }),
      },
    };
  });
}
