// The far end's files for route-based tunnels, on a kernel with xfrm interfaces. CI has no time for them.
import { describe } from 'vitest';
import { linkFileTests } from '../engine/routed-files.js';
import { withRig } from '../engine/suite.js';

describe('far ends', () => withRig({ provider: 'l3', esp: 'kernel', engines: ['strongswan'] }, linkFileTests));
