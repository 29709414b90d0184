// Vitest's global set-up for the projects that run the store's tests on MariaDB.
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { LabMariadb } from '../../dist/lab/mariadb.js';

export default async function setup(project) {
  const { port, snapshotIsolation } = project.config.provide.wanted;
  // In memory: each test makes a database, and durability is tested elsewhere.
  const dir = mkdtempSync(join('/run', 'mariadb-'));
  const server = new LabMariadb({ dir, port, flags: [`--innodb-snapshot-isolation=${snapshotIsolation}`] });
  await server.start();
  project.provide('mariadb', { host: '127.0.0.1', port });
  return async () => {
    await server.kill();
    rmSync(dir, { recursive: true });
  };
}
