import { ApiError } from '../../model/errors.js';
import { type Attributes, isAttributes } from '../../model/input.js';

export const MAX_BODY_BYTES = 1024 * 1024;

/** JSON is UTF-8. Windows PowerShell writes files as UTF-16 with a byte order mark, which leaves no doubt. */
function decode(bytes: Buffer): string {
  const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new ApiError('MalformedRequestBody', 'The body is not valid UTF-8.');
  }
}

export function parseBody(raw: unknown): Attributes {
  const text = Buffer.isBuffer(raw) ? decode(raw) : '';
  if (text.trim() === '') throw new ApiError('HTTPBadRequest', 'The request needs a JSON body.');
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the body, which may hold a key.
    const position = / at position (\d+)/.exec(String(error))?.[1];
    throw new ApiError(
      'MalformedRequestBody',
      `The body is not valid JSON${position ? ` at character ${position}` : ''}.`,
    );
  }
  if (!isAttributes(body)) throw new ApiError('HTTPBadRequest', 'The body must be a JSON object.');
  return body;
}
