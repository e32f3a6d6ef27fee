/** Stops waiting when the signal fires. The work itself goes on. */
export async function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
  const { promise, resolve } = Promise.withResolvers<undefined>();
  const abort = () => resolve(undefined);
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  return Promise.race([promise, work]).finally(() => signal?.removeEventListener("abort", abort));
}

/** Runs one piece of work at a time, in the order given. */
export class Queue {
  /** Resolves when all that was given so far has ended, well or badly. */
  idle: Promise<unknown> = Promise.resolve();

  run<T>(work: () => Promise<T>): Promise<T> {
    const done = this.idle.then(work);
    this.idle = done.catch(() => {});
    return done;
  }
}
