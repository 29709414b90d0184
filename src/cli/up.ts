import { type Flags, loadConfig } from '../config/load.js';
import { createLog } from '../runtime/log.js';
import { within } from '../runtime/wait.js';
import {
  AGENT_PROGRAMS,
  checkBridges,
  checkDataPlane,
  checkOneBox,
  checkPrivilege,
  checkPrograms,
  describeEsp,
  refuseFailures,
} from './checks.js';
import { startBox } from './one-box.js';

const STOP_TIMEOUT_MS = 5000;

export async function up(flags: Flags): Promise<number> {
  const stopped = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const config = loadConfig(flags, process.env);
  refuseFailures([checkOneBox(config), checkPrograms(AGENT_PROGRAMS)]);
  refuseFailures([await checkPrivilege()]);
  const { esp, findings } = await checkDataPlane(config.esp);
  refuseFailures(findings);

  const log = createLog(config.debug ? 'debug' : 'info');
  for (const { level, text } of [...findings, ...(await checkBridges(config))]) if (level === 'warn') log.warn(text);
  const box = await startBox(config, [config.host], esp, log);
  log.info({ url: box.url, host: config.host, esp }, `Culvert is ready at ${box.url}. ${describeEsp(esp)}`);
  await stopped;
  log.info('Stopping; routers and tunnels stay up');
  // Every step can be cut off safely, so a slow one is not waited for.
  await within('work in progress to end', STOP_TIMEOUT_MS, box.stop()).catch((error) => log.warn(error.message));
  return 0;
}
