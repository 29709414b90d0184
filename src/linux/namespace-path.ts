/** Where `ip netns` keeps a network namespace of this name. */
export function namespacePath(name: string): string {
  return `/run/netns/${name}`;
}
