/** The web console: one page, with its script and style in it, so that it works under any path and loads nothing. */

import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';
import { packageFile } from '../../runtime/package-file.js';
import type { RoleMapping } from '../identity/roles.js';

interface Page {
  readonly html: string;
  readonly policy: string;
}

/** `keystoneUrl` is where the browser logs in, unless that is the built-in identity. */
export function mountConsole(app: FastifyInstance, keystoneUrl: string | undefined, roles: RoleMapping): void {
  let page: Page | undefined;
  app.get('/console', async (_request, reply) => {
    page ??= await assemble(keystoneUrl, roles);
    return reply
      .type('text/html; charset=utf-8')
      .headers({
        'content-security-policy': page.policy,
        'x-content-type-options': 'nosniff',
        'referrer-policy': 'no-referrer',
        'cache-control': 'no-cache',
      })
      .send(page.html);
  });
}

async function assemble(keystoneUrl: string | undefined, roles: RoleMapping): Promise<Page> {
  const read = (name: string): Promise<string> => readFile(packageFile(`dist/console/${name}`), 'utf8');
  const [script, style] = await Promise.all([read('main.js'), read('style.css')]);
  const digest = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
  const keystone = keystoneUrl && URL.canParse(keystoneUrl) ? new URL(keystoneUrl) : undefined;
  const policy = [
    "default-src 'none'",
    `script-src ${digest(script)}`,
    `style-src ${digest(style)}`,
    `connect-src 'self' ${keystone?.origin ?? ''}`.trim(),
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ].join('; ');
  const html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="keystone" content="${encodeURIComponent(keystone?.href ?? '')}">
<meta name="roles" content="${encodeURIComponent(JSON.stringify(roles))}">
<link rel="icon" href="data:,">
<title>Culvert</title>
<style>${style}</style>
</head>
<body>
<noscript>The console needs JavaScript.</noscript>
<div id="app"></div>
<script type="module">${script}</script>
</body>
</html>
`;
  return { html, policy };
}
