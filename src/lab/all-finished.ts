/** Lets every part finish before it fails, so that nothing is still starting when the lab is taken down. */
export async function allFinished(work: readonly (Promise<unknown> | undefined)[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}
