// The IKE stage on a kernel with ESP. test/e2e has the whole walk for strongSwan in user space.
import { test } from 'vitest';
import { walkIkeStage } from '../engine/stage.js';

const brief = !process.env.CULVERT_THOROUGH;

test.each(brief ? ['libreswan'] : ['libreswan', 'strongswan'])(
  'with %s, the IKE stage goes from any state to any other',
  (engine) => walkIkeStage({ engine, esp: 'kernel', brief }),
);
