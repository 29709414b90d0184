import { chmod, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Client } from '../../client/api-client.js';
import { type PeerConfig, peerConfig } from '../../ipsec/peer-config/formats.js';
import type { PeerFormat } from '../../ipsec/peer-config/names.js';
import { siteConnection } from '../../model/vpn.js';
import { unlessMissing } from '../../runtime/failure.js';
import { print, printJson, printNote } from '../terminal/output.js';
import { findConnection } from './pair-names.js';
import { type SessionFlags, withApi } from './session.js';

export interface PeerConfigFlags extends SessionFlags {
  readonly format: PeerFormat;
  readonly outputDir?: string;
  readonly json?: boolean;
}

export function showPeerConfig(nameOrId: string, flags: PeerConfigFlags): Promise<number> {
  return withApi(flags, async (api) => {
    const config = await fetchPeerConfig(api, (await findConnection(api, nameOrId)).id, flags.format);
    await outputPeerConfig(config, flags);
    if (flags.json) printJson(config);
    return 0;
  });
}

export async function fetchPeerConfig(api: Client, id: string, format: PeerFormat): Promise<PeerConfig> {
  const answer = await api.request('GET', `${siteConnection.path}/${id}/peer-config?format=${format}`);
  return peerConfig.parse(answer.peer_config);
}

/** Saves the files, or else prints them unless the output is to be JSON. */
export async function outputPeerConfig({ files }: PeerConfig, { outputDir, json }: PeerConfigFlags): Promise<void> {
  if (outputDir) await mkdir(outputDir, { recursive: true, mode: 0o700 });
  for (const { name, content } of files) {
    if (outputDir) {
      const path = join(outputDir, name);
      // It holds a key, and a file that exists would keep its mode.
      await unlessMissing(chmod(path, 0o600));
      await writeFile(path, content, { mode: 0o600 });
      printNote(`Wrote ${path}`);
    } else if (!json) {
      print(files.length > 1 ? `# ---- ${name} ----\n${content}` : content.trimEnd());
    }
  }
}
