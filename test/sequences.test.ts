import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { player, sequence } from "./sequences.ts";
import { ENGINE, FULL } from "./world.ts";

const seed = Number(process.env.SEED ?? 1);

// A live base is mounted afresh for each change, which makes its sequences far slower.
const [mirror, live] = FULL ? [50, 6] : [8, 2];
for (const [mount, usual] of Object.entries(ENGINE === "mirror" ? { mirror } : { mirror, live })) {
  const numRuns = Number(process.env.SEQUENCES ?? usual);
  // Each sequence starts from the tree that the last one left, so a failure cannot be shrunk.
  test(
    `${numRuns} random sequences on a ${mount} base match the same commands run on a copy`,
    async () => {
      const { play, counts } = player(mount);
      const options = { numRuns, seed, endOnFailure: true, unbiased: true, includeErrorInReport: true };
      await fc.assert(fc.asyncProperty(sequence, play), options);
      console.log(JSON.stringify(counts));
      expect(counts.sequences).toBe(numRuns);
    },
    120_000 + numRuns * 20_000,
  );
}
