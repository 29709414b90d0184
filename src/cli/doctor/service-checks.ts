/** What `doctor` finds out about systemd's units and AppArmor's profiles, on a host that runs tunnels. */
import { readlink } from 'node:fs/promises';
import { enforcedProfile, mayReadAndWrite } from '../../linux/apparmor.js';
import { showUnits, type Unit } from '../../linux/systemd.js';
import { codeOf, messageOf, unlessMissing } from '../../runtime/failure.js';
import { type Finding, finding } from '../wiring/host-checks.js';

const AGENT_UNITS = ['culvert.service', 'culvert-agent.service'];
const IKE_UNITS = ['strongswan-starter.service', 'strongswan.service', 'ipsec.service'];

/** As charon sees them, with its router's folder on /run. */
const CHARON_FILES = ['conf', 'log', 'out', 'pid', 'vici'].map((extension) => `/run/charon.${extension}`);

export async function checkSystemd(): Promise<Finding[]> {
  const findings: Finding[] = [];
  try {
    for (const unit of await showUnits(AGENT_UNITS, ['KillMode', 'MainPID', 'Restart']))
      findings.push(...judgeAgentUnit(unit, await hasOwnMounts(unit)));
    findings.push(...judgeIkeUnits(await showUnits(IKE_UNITS, ['ActiveState'])));
  } catch (error) {
    findings.push(...notChecked("systemd's units", error));
  }
  return findings;
}

export function judgeAgentUnit(unit: Unit, ownMounts: boolean): Finding[] {
  const [id, killMode] = [unit.get('Id'), unit.get('KillMode')];
  const faults = [
    killMode !== 'process' &&
      `${id} has KillMode=${killMode}, so a restart ends every tunnel. Set KillMode=process with: sudo systemctl edit ${id}`,
    ownMounts &&
      `${id} has mounts of its own, so its routers' namespaces are hidden and a restart loses them. Remove PrivateTmp, ProtectSystem and the like from what this shows: systemctl cat ${id}`,
  ].filter((text) => text !== false);
  const findings = faults.map((text): Finding => ({ level: 'fail', text }));
  if (faults.length === 0) findings.push({ level: 'ok', text: `Tunnels outlive ${id}.` });
  const restart = unit.get('Restart');
  if (restart !== 'on-failure' && restart !== 'always') {
    const text = `${id} has Restart=${restart}, so it can stay stopped after a failure. Set Restart=on-failure with: sudo systemctl edit ${id}`;
    findings.push({ level: 'warn', text });
  }
  return findings;
}

/** Dozens of options give a unit mounts of its own, so the running process is asked. */
async function hasOwnMounts(unit: Unit): Promise<boolean> {
  const own = await unlessMissing(readlink(`/proc/${unit.get('MainPID')}/ns/mnt`));
  return own !== undefined && own !== (await readlink('/proc/1/ns/mnt'));
}

/** The names in `IKE_UNITS` may be aliases of one unit, which is reported once. */
export function judgeIkeUnits(units: readonly Unit[]): Finding[] {
  const running = new Set(units.filter((unit) => unit.get('ActiveState') === 'active').map((unit) => unit.get('Id')));
  return [...running].map((id) => ({
    level: 'warn',
    text: `${id} runs an IKE daemon on this host's own addresses. Culvert starts its own daemons and does not use it. Unless you do, run: sudo systemctl mask --now ${id}`,
  }));
}

export async function checkAppArmor(): Promise<Finding[]> {
  try {
    const [charon, swanctl] = [await enforcedProfile('charon'), await enforcedProfile('swanctl')];
    const denied: string[] = [];
    for (const path of CHARON_FILES) if (charon && !(await mayReadAndWrite(charon, path))) denied.push(path);
    return judgeProfiles({ charon, swanctl }, denied);
  } catch (error) {
    return notChecked("AppArmor's profiles", error);
  }
}

export function judgeProfiles(
  { charon, swanctl }: Readonly<Record<'charon' | 'swanctl', string | undefined>>,
  denied: readonly string[],
): Finding[] {
  const findings: Finding[] = [];
  if (charon) {
    const text = `AppArmor's profile ${charon} denies ${denied.join(', ')}, which each router's charon needs. Allow "/run/charon.* rw," in the profile's file in /etc/apparmor.d/local, remove any rule that denies it, and run: sudo systemctl reload apparmor`;
    findings.push(finding(denied.length === 0, 'AppArmor confines charon, and allows it its files.', text));
  }
  if (swanctl) {
    const text =
      "AppArmor confines swanctl, and on some kernels keeps it from the sockets in the state directory. Culvert does not need it; to look at a router's daemon, run: sudo nsenter --mount --target CHARON_PID swanctl --list-sas";
    findings.push({ level: 'ok', text });
  }
  return findings;
}

/** Says nothing of a denied access, as another finding already says that root is needed. */
function notChecked(what: string, error: unknown): Finding[] {
  return codeOf(error) === 'EACCES' ? [] : [{ level: 'warn', text: `${what} were not checked: ${messageOf(error)}` }];
}
