/** Finds out what the installed IKE engines and the kernel support, and makes each gateway's daemon. */
import type { EspBackend } from '../../linux/kernel.js';
import { type Capabilities, type EngineName, hasIkeVersion, type Unsupported } from '../../model/engines.js';
import type { EngineReport, Engines } from './engine.js';
import { unsupportedByKernel } from './kernel-capabilities.js';
import { examineLibreswan } from './libreswan/capabilities.js';
import { Pluto } from './libreswan/daemon.js';
import { strongSwanReport } from './strongswan/capabilities.js';
import { Charon } from './strongswan/daemon.js';
import { askCharon } from './strongswan/trial.js';
import { titleOf, versionWarnings } from './versions.js';

/** Cached, because examining an engine starts its programs, and both the host's checks and the agent ask. */
const reports = new Map<`${EngineName} ${EspBackend}`, Promise<EngineReport>>();

/** Asks the installed engine what it can do. Throws a `SetupError` if it can run no tunnel, or is not understood. */
export function examineEngine(name: EngineName, esp: EspBackend): Promise<EngineReport> {
  const report = reports.get(`${name} ${esp}`) ?? examine(name, esp);
  reports.set(`${name} ${esp}`, report);
  return report;
}

async function examine(name: EngineName, esp: EspBackend): Promise<EngineReport> {
  const { capabilities, warnings } =
    name === 'strongswan' ? strongSwanReport(await askCharon(esp), esp) : await examineLibreswan();
  const { version } = capabilities;
  const missing = (['v1', 'v2'] as const)
    .filter((each) => !hasIkeVersion(capabilities, each))
    .map(
      (each) =>
        `${titleOf(name, version)} has no IKE${each} here, so connections with ike_version ${each}${each === 'v1' ? ", the API's default," : ''} are unsupported_on_host. Use the other version in IKE policies, or install a build that has it.`,
    );
  return { capabilities, warnings: [...versionWarnings(name, version), ...missing, ...warnings] };
}

/** Finds out what each of the engines can do on this host. */
export async function openEngines(names: readonly EngineName[], esp: EspBackend): Promise<Engines> {
  const inKernel = esp === 'kernel' ? await unsupportedByKernel() : [];
  const withKernel = (lacks: Unsupported['v1']): Unsupported['v1'] => ({
    ...lacks,
    ipsecpolicy: [...new Set([...inKernel, ...lacks.ipsecpolicy])],
  });
  const capabilitiesOf = async (name: EngineName): Promise<Capabilities> => {
    const { version, lacks } = (await examineEngine(name, esp)).capabilities;
    return { name, version, lacks: { v1: withKernel(lacks.v1), v2: withKernel(lacks.v2) } };
  };
  return {
    esp,
    capabilities: await Promise.all(names.map(capabilitiesOf)),
    daemon: (name, context) => (name === 'strongswan' ? new Charon(esp, context) : new Pluto(context)),
  };
}
