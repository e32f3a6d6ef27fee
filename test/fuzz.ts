// Seeded fuzzing. SEED and FUZZ choose the seed and the number of runs.
import * as fc from "fast-check";

export const runs = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.FUZZ ?? 1000) };
export const fuzz = (arbitrary, check) =>
  fc.assert(
    fc.property(arbitrary, (value) => void check(value)),
    runs,
  );
export const soup = (...pieces) =>
  fc
    .array(
      fc.oneof(fc.constantFrom(...pieces), fc.constantFrom(...pieces), fc.string({ unit: "binary", maxLength: 2 })),
      { maxLength: 25 },
    )
    .map((parts) => parts.join(""));
