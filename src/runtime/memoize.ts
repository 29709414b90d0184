/** Loads each id once. */
export function memoize<T>(load: (id: string) => Promise<T>): (id: string) => Promise<T> {
  const known = new Map<string, Promise<T>>();
  return (id) => {
    const value = known.get(id) ?? load(id);
    known.set(id, value);
    return value;
  };
}
