// The optimising compiler costs about 8 MB from its first use, and gains a small task nothing. So the executable
// starts with it held back, and work on many paths calls for it.

/** How many times longer than usual code must run before it is compiled. */
export const HELD_BACK = 400;
const MANY_PATHS = 10_000;

export function optimiseFor(paths: number): void {
  if (paths > MANY_PATHS) Bun.unsafe.setJITPolicy(1);
}
