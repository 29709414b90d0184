import { ApiError } from '../../model/errors.js';
import { type Attributes, isAttributes } from '../../model/input.js';

export const MAX_BODY_BYTES = 1024 * 1024;
export const MAX_NESTING = 32;

/** JSON is UTF-8. Windows PowerShell writes files as UTF-16 with a byte order mark, which leaves no doubt. */
function decode(bytes: Buffer): string {
  const encoding = bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new ApiError('MalformedRequestBody', 'The body is not valid UTF-8.');
  }
}

/** Before the parser, which would build every level. */
function checkNesting(text: string): void {
  let depth = 0;
  let inString = false;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') inString = !inString;
    else if (inString) at += character === '\\' ? 1 : 0;
    else if (character === '}' || character === ']') depth--;
    else if ((character === '{' || character === '[') && ++depth > MAX_NESTING) {
      throw new ApiError('HTTPBadRequest', `The body nests more than ${MAX_NESTING} levels deep.`);
    }
  }
}

export function parseBody(raw: unknown): Attributes {
  const text = Buffer.isBuffer(raw) ? decode(raw) : '';
  if (text.trim() === '') throw new ApiError('HTTPBadRequest', 'The request needs a JSON body.');
  checkNesting(text);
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
