// What the host and the guest both assume of file times.

/** File times may lag the clock by this much, so what changed just now may change again and keep its time. */
export const TICK_MS = 20;

/** A time this far from the moment at which the file was last changed was set on purpose. */
const CHOSEN_MS = 2000;

/** Whether a file's time comes from writing it, and was not chosen. */
export const isTimeOfWriting = (mtime: number, ctime: number): boolean => Math.abs(mtime - ctime) < CHOSEN_MS;
