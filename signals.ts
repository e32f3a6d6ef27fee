/** Stops waiting when the signal fires. The work itself goes on. */
export async function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
  const { promise, resolve } = Promise.withResolvers<undefined>();
  const abort = () => resolve(undefined);
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  return Promise.race([promise, work]).finally(() => signal?.removeEventListener("abort", abort));
}
