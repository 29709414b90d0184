import { InvalidArgumentError } from 'commander';

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** For a flag that can be repeated, and also takes `a,b`. */
export function collectList(text: string, earlier: string[] = []): string[] {
  const items = text.split(',').map((each) => each.trim());
  if (items.includes('')) throw new InvalidArgumentError('Expected one value, or several with commas between them.');
  return [...earlier, ...items];
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Expected a whole number from 1 up.');
  return Number(text);
}

export function seconds(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError('Expected a number of seconds.');
  return Number(text);
}
