import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { player, sequence } from "./sequences.ts";

const [numRuns, seed] = [Number(process.env.SEQUENCES ?? 60), Number(process.env.SEED ?? 1)];

// Each sequence starts from the tree that the last one left, so a failure cannot be shrunk.
test(
  `${numRuns} random sequences match the same commands run on a copy`,
  async () => {
    const { play, counts } = player();
    await fc.assert(fc.asyncProperty(sequence, play), {
      numRuns,
      seed,
      endOnFailure: true,
      unbiased: true,
      includeErrorInReport: true,
    });
    console.log(JSON.stringify(counts));
    expect(counts.sequences).toBe(numRuns);
  },
  120_000 + numRuns * 3000,
);
