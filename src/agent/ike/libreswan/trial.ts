/**
 * Starts a pluto that serves no gateway, has it call an address where nothing answers, and reads its list of SAs. Its
 * output is text that changes between releases, so this shows whether the agent can work with it before a tenant does.
 */
import { stat } from 'node:fs/promises';
import { pathOf } from '../../../linux/programs.js';
import { CommandError, run } from '../../../linux/run.js';
import { type Trial, withTrialDaemon } from '../../../linux/trial.js';
import { messageOf, SetupError, unlessMissing } from '../../../runtime/failure.js';
import { NotUnderstood } from '../versions.js';
import { section } from './plan.js';
import { ARGUMENTS, SETTINGS } from './process.js';
import { parseSas, parseStatus } from './sas.js';
import { whack } from './session.js';

const CONN = 'trial';
const START = '"$0" -N -d sql:/run/nss --empty-password && exec "$@" --stderrlog';

/** Throws a `SetupError` that says what went wrong. */
export async function tryPluto(): Promise<void> {
  const setup = {
    command: [pathOf('sh'), '-c', START, pathOf('certutil'), pathOf('pluto'), ...ARGUMENTS],
    folders: ['pluto', 'nss'],
    files: {
      'pluto.conf': SETTINGS.replace(/^\tlogfile=.*\n/m, ''),
      'pluto.secrets': '',
      'pluto.conns': section(`conn ${CONN}`, {
        left: '127.0.0.1',
        right: '127.0.0.2',
        authby: 'secret',
        leftupdown: '%disabled',
      }),
    },
  };
  try {
    await withTrialDaemon(setup, initiate);
  } catch (error) {
    if (error instanceof SetupError) throw error;
    const said = error instanceof CommandError ? ` ${error.stdout.trim()}` : '';
    throw new SetupError(`${pathOf('pluto')} cannot run a connection: ${messageOf(error)}${said}`);
  }
}

async function initiate(trial: Trial): Promise<void> {
  const socket = trial.path('pluto/pluto.ctl');
  await trial.waitFor('pluto to listen', async () => {
    if (!(await unlessMissing(stat(socket)))) return false;
    // The socket is there a moment before the daemon listens on it.
    return whack(socket, '--listen').catch(() => false);
  });
  await run('addconn', ['--config', trial.path('pluto.conns'), '--ctlsocket', socket, CONN]);
  const { version, conns } = parseStatus(await whack(socket, '--status'));
  if (!conns.has(CONN)) throw new NotUnderstood('libreswan', version, 'its status', 'a loaded conn is not listed');
  await run('whack', ['--ctlsocket', socket, '--name', CONN, '--initiate', '--asynchronous']);
  const listing = await whack(socket, '--showstates');
  if (!parseSas(listing, version).some(({ conn, initiating }) => conn === CONN && initiating))
    throw new NotUnderstood('libreswan', version, 'its list of SAs', listing);
}
