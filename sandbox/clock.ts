/** A command's timeout. It stands still while the user thinks. */
export class Clock {
  #timer?: Timer;
  #since = 0;
  #pauses = 0;

  constructor(
    private left: number,
    private expire?: () => void,
  ) {
    this.#run();
  }

  pause(): Disposable {
    if (!this.#pauses++) this.left -= performance.now() - this.#since;
    clearTimeout(this.#timer);
    return { [Symbol.dispose]: () => --this.#pauses || this.#run() };
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.expire = undefined;
  }

  #run(): void {
    this.#since = performance.now();
    // A longer delay would overflow, and fire at once.
    if (this.expire) this.#timer = setTimeout(this.expire, Math.min(Math.max(this.left, 0), 2 ** 31 - 1));
  }
}
