/** Escapes tenants' text for a terminal, where a control character could move the cursor or reverse the line. */

export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, (each) => `\\u${hex(each)}`);
}

/** A JSON string that is printable. */
export function quoted(text: string): string {
  return printable(JSON.stringify(text));
}

function hex(character: string): string {
  return character.charCodeAt(0).toString(16).padStart(4, '0');
}
